package main

import (
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/cmd/pdev/internal/terminal"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/pretrained/hub"
)

// downloadBar returns what shows the progress of each file that is fetched from the hub.
func (a *app) downloadBar() func(hub.Progress) {
	var mutex sync.Mutex
	meters := map[string]*terminal.Meter{}
	return func(p hub.Progress) {
		mutex.Lock()
		defer mutex.Unlock()
		if meters[p.File] == nil {
			meters[p.File] = terminal.NewMeter(a.status)
		}
		if p.Done == p.Size {
			meters[p.File].Hide()
		} else {
			meters[p.File].Show(p.Done, p.Size,
				fmt.Sprintf("%s: %s of %s", message.Printable(p.File), terminal.Bytes(p.Done), terminal.Bytes(p.Size)))
		}
	}
}

func weightsFlag(cmd *cobra.Command, p *eager.DType) {
	cmd.Flags().Var(&checkedFlag{"int8|int4|float32", "", func(text string) error {
		*p = map[string]eager.DType{"int8": eager.Qint8, "int4": eager.Qint4, "float32": eager.Float32}[text]
		if *p == 0 {
			return errors.New("choose int8, int4 or float32")
		}
		return nil
	}}, "weights", "quantize a published or ONNX model's frozen weights as it loads")
	completeWith(cmd, "weights", "int8", "int4", "float32")
}
