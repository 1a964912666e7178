package npy

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pdev/pdev/internal/format/dense"
	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/array"
)

// ReadArrays loads all arrays of an npz file by name, or that of an npy file under the name "".
func ReadArrays(f *source.File, budget *source.Budget) (map[string]array.Array, error) {
	if head := f.Peek(8); Is(head) {
		a, err := readWhole(f, budget)
		return map[string]array.Array{"": a}, err
	} else if !source.IsArchive(head) {
		return nil, errors.New("it is neither an npz nor an npy file; write one with np.savez")
	}
	entries, err := f.Archive()
	if err != nil {
		return nil, err
	}
	arrays := map[string]array.Array{}
	for _, e := range entries {
		member, err := e.Open()
		if err == nil {
			arrays[strings.TrimSuffix(e.Name, ".npy")], err = readWhole(member, budget)
			member.Close()
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", message.Quote(e.Name), err)
		}
	}
	return arrays, nil
}

func readWhole(f *source.File, budget *source.Budget) (array.Array, error) {
	h, err := ReadHeader(f)
	if err != nil {
		return array.Array{}, err
	}
	f.AllowTrailing()
	return dense.ReadWhole(f, h, budget)
}
