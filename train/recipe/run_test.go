package recipe

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

func TestAFullDiskIsExplained(t *testing.T) {
	err := new(Run).explain(fmt.Errorf("saving step 3: %w", syscall.ENOSPC))
	if text := err.Error(); !strings.Contains(text, "saving step 3") || !strings.Contains(text, "free some space") {
		t.Error(err)
	}
}
