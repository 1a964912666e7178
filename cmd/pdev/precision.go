package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/parallel"
)

func precisionFlag(cmd *cobra.Command, bfloat16 *bool) {
	cmd.Flags().Var(&checkedFlag{"float32|bf16", "float32", func(text string) error {
		switch text {
		case "float32", "f32", "fp32":
			*bfloat16 = false
		case "bf16", "bfloat16":
			*bfloat16 = true
		default:
			return errors.New("choose float32 or bf16")
		}
		return nil
	}}, "precision", "what products, convolutions and attention multiply in; sums and weights stay float32")
	completeWith(cmd, "precision", "float32", "bf16")
}

// startDevice is parallel.New, with a note if the precision is not the one that was asked for.
func (a *app) startDevice(cfg parallel.Config) (*parallel.Device, error) {
	dev, err := parallel.New(cfg)
	if err == nil && cfg.Bfloat16 && !dev.Context().Bfloat16() {
		a.noteFloat32()
	}
	return dev, err
}

func (a *app) noteFloat32() {
	a.log.Warn("--precision bf16 needs the avx512 kernels on processors that all have avx512_bf16; using float32")
}
