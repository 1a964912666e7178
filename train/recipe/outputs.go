package recipe

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/train/checkpoint"
)

const diskFullAdvice = "free some space on the disk, and run the same command again"

// File is a path, with the flag or the words by which an error names it.
type File struct{ Flag, Path string }

func (r *Run) checkOutputs() error {
	inputs := append(r.Recipe.Files(), File{"--init", r.Init})
	for _, path := range r.Data {
		inputs = append(inputs, dataFiles(path)...)
	}
	for _, file := range dataFiles(testPath(r.Test)) {
		inputs = append(inputs, File{"--test", file.Path})
	}
	outputs := append([]File{{"--checkpoint", r.Checkpoint}, {"--out", r.Out}}, r.OtherOutputs...)
	if isPretrained(r.Model) {
		outputs = slices.Delete(outputs, 1, 2)
		others := slices.Concat(inputs, outputs, []File{{"--tensorboard", r.TensorBoard}})
		if err := checkOutFolder(r.Out, others); err != nil {
			return err
		}
	}
	return CheckOutputs(outputs, inputs)
}

// CheckOutputs reports, before any work is done, an output that cannot be written, or that is one of
// the inputs or another output. It passes over empty paths.
func CheckOutputs(outputs, inputs []File) error {
	taken := slices.Clone(inputs)
	for _, output := range outputs {
		if output.Path == "" {
			continue
		}
		for _, other := range taken {
			if other.Path != "" && sameFile(output.Path, other.Path) {
				return configErrorf("%s %s would overwrite the file of %s: choose another name",
					output.Flag, output.Path, other.Flag)
			}
		}
		if err := checkpoint.Check(checkpoint.Path(output.Path)); err != nil {
			if errors.Is(err, checkpoint.ErrInUse) {
				return fmt.Errorf("%s: %w", output.Flag, err)
			}
			advice := "name a file in a folder that exists and that you may write to"
			if errors.Is(err, syscall.ENOSPC) {
				advice = diskFullAdvice
			}
			return fmt.Errorf("%s: %w; %s", output.Flag, err, advice)
		}
		taken = append(taken, output)
	}
	return nil
}

// dataFiles lists a data file, or the arrays and parts in a data folder, which may hold a run's outputs too.
func dataFiles(path string) []File {
	files := []File{{"--data", path}}
	if path == "" {
		return files
	}
	parts, _ := source.Parts(source.Host{}, filepath.ToSlash(path), true, nil) // the data's reader reports any error
	for _, part := range parts {
		files = append(files, File{"--data", part.Path})
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return files
	}
	array := regexp.MustCompile(`(?i)^(train|t10k|test)[-_.](images|labels)|\.(npy(\.gz)?|parquet)$`)
	entries, _ := os.ReadDir(path) // the data's reader reports a folder that cannot be listed
	for _, entry := range entries {
		if array.MatchString(entry.Name()) {
			files = append(files, File{"--data", filepath.Join(path, entry.Name())})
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
