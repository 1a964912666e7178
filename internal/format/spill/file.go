package spill

import (
	"math"
	"os"
)

const unknownRoom = math.MaxInt64

func createUnlinked(folder string) (*os.File, error) {
	file, err := os.CreateTemp(folder, "pdev-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
