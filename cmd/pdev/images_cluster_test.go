//go:build linux && !nompi

package main

import (
	"testing"

	"github.com/pdev/pdev/internal/testing/mpitest"
)

func TestTasksAugmentImagesAsOneProcessDoes(t *testing.T) {
	t.Parallel()
	args := with(imageRun(photos(t, "grass", "sky")), "train", "--json", "--optimizer", "sgd", "--steps", "8",
		"--devices", "1")
	j := mpitest.Job{Tasks: 3, Command: append([]string{binary}, args...)}
	expectLosses(t, launch(t, mpitest.MPICH, j), succeed(t, args...), 8)
}
