package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/pdev/pdev/train/checkpoint"
)

const diskFullAdvice = "free some space on the disk, and run the same command again"

type flagPath struct{ flag, path string }

// checkOutputs reports, before any work is done, a file that cannot be written or must not be.
func (o *trainOptions) checkOutputs() error {
	taken := append(dataFiles(o.dataPath), flagPath{"--init", o.init})
	if o.graphPath != "" {
		taken = append(taken, onnxFiles("--model", o.graphPath)...)
	}
	for _, output := range []flagPath{{"--checkpoint", o.checkpoint}, {"--out", o.outPath}, {"--plot", o.plot}, {"--trace", o.trace}} {
		if output.path == "" {
			continue
		}
		for _, other := range taken {
			if other.path != "" && sameFile(output.path, other.path) {
				return usagef("%s %s would overwrite the file of %s: choose another name", output.flag, output.path, other.flag)
			}
		}
		if err := checkpoint.Check(checkpoint.Path(output.path)); err != nil {
			if errors.Is(err, checkpoint.ErrInUse) {
				return fmt.Errorf("%s: %w", output.flag, err)
			}
			advice := "name a file in a folder that exists and that you may write to"
			if errors.Is(err, syscall.ENOSPC) {
				advice = diskFullAdvice
			}
			return fmt.Errorf("%s: %w; %s", output.flag, err, advice)
		}
		taken = append(taken, output)
	}
	return nil
}

// dataFiles lists a data file, or the arrays in a data folder, which may hold a run's outputs too.
func dataFiles(path string) []flagPath {
	files := []flagPath{{"--data", path}}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return files
	}
	array := regexp.MustCompile(`(?i)^(train|t10k|test)[-_.](images|labels)|\.npy(\.gz)?$`)
	entries, _ := os.ReadDir(path) // the data's reader reports a folder that cannot be listed
	for _, entry := range entries {
		if array.MatchString(entry.Name()) {
			files = append(files, flagPath{"--data", filepath.Join(path, entry.Name())})
		}
	}
	return files
}

// sameFile reports whether two paths lead to one file, which need not exist yet.
func sameFile(a, b string) bool {
	a, b = followLinks(a), followLinks(b)
	return sameExisting(a, b) || filepath.Base(a) == filepath.Base(b) && sameExisting(filepath.Dir(a), filepath.Dir(b))
}

func sameExisting(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// followLinks also follows a link whose target does not exist, as writing to it would.
func followLinks(path string) string {
	for range 255 {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if folder, _ := filepath.Split(path); !filepath.IsAbs(target) {
			target = folder + target
		}
		path = target
	}
	return path
}
