package data

import (
	"errors"
	"path/filepath"

	"github.com/pdev/pdev/internal/data/images"
	"github.com/pdev/pdev/internal/format/source"
)

// ImageClasses returns the sorted classes of folders of images, over all their splits. It decodes no image.
func ImageClasses(paths []string) ([]string, error) {
	var folders []string
	for _, path := range paths {
		folders = append(folders, filepath.ToSlash(path))
		info, err := source.Host{}.Stat(path)
		if err == nil && !info.IsDir() {
			err = errors.New("it is a file; give a folder that has a subfolder of images for each class")
		}
		if err != nil {
			return nil, source.InFile(path, err)
		}
	}
	tops, err := images.NewSearch(source.Host{}, folders, source.ProcessBudget()).List()
	if err != nil {
		return nil, err
	}
	var splits images.Splits
	silent, none := func(string, ...any) {}, func(string) (int, bool) { return 0, false }
	for i, top := range tops {
		if len(top.Folders) == 0 {
			return nil, source.InFile(paths[i], errNoClasses)
		}
		splits.Add(images.FindSplits(top, none, silent))
	}
	return splits.Classes(false, silent)
}

var errNoClasses = errors.New("its images lie in no subfolder; put those of each class in a subfolder of that name")
