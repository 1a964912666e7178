package main

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/pdev/pdev/train"
)

func TestAFullDiskIsExplained(t *testing.T) {
	err := new(training).explain(fmt.Errorf("saving step 3: %w", syscall.ENOSPC), train.Result{})
	expectWords(t, err.Error(), "saving step 3", "free some space")
}
