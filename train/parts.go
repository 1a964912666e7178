package train

import (
	"fmt"
	"slices"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
)

// checkParts names a file of the data that is not as it was when a checkpoint was saved. The files may have
// been moved or renamed. If either list is empty, only the rows' fingerprint tells.
func checkParts(was, is []data.Part) error {
	if len(was) == 0 || len(is) == 0 || slices.EqualFunc(was, is, func(a, b data.Part) bool {
		return a.Checksum == b.Checksum
	}) {
		return nil
	}
	return fmt.Errorf("%w: %s; restore the data, or use another checkpoint file", checkpoint.ErrMismatch,
		changedPart(was, is))
}

func changedPart(was, is []data.Part) string {
	index := func(parts []data.Part) (names, checksums map[string]bool) {
		names, checksums = map[string]bool{}, map[string]bool{}
		for _, part := range parts {
			names[part.Name], checksums[part.Checksum] = true, true
		}
		return names, checksums
	}
	oldNames, oldSums := index(was)
	_, sums := index(is)
	for _, part := range is {
		if !oldSums[part.Checksum] && oldNames[part.Name] {
			return "the part " + message.Quote(part.Name) + " has changed since it was saved"
		} else if !oldSums[part.Checksum] {
			return "the part " + message.Quote(part.Name) + " is new since it was saved"
		}
	}
	for _, part := range was {
		if !sums[part.Checksum] {
			return "the part " + message.Quote(part.Name) + " is gone or has changed since it was saved"
		}
	}
	for i, part := range is {
		if i >= len(was) || part.Checksum != was[i].Checksum {
			return "the part " + message.Quote(part.Name) + " is at another place than when it was saved"
		}
	}
	return "the part " + message.Quote(was[len(is)].Name) + " is gone since it was saved"
}
