package images

import (
	"encoding/binary"

	"github.com/pdev/pdev/internal/data/digest"
	"github.com/pdev/pdev/internal/format/picture"
)

// Images that all have one size keep it, up to largestOwnSize. Others get defaultSize, at which
// a few cores train on thousands in minutes.
const (
	largestOwnSize = 128
	defaultSize    = 64
)

// Survey is what the headers of all images say.
type Survey struct {
	// Layout is the one that suits them, and Resized is set if that is not their own size.
	Layout  picture.Layout
	Resized bool
	// Fingerprint identifies the files, wherever their folder is. Models keep it.
	Fingerprint string
	// Checksums identifies each file's content, by its name.
	Checksums map[string]uint32
}

// Survey finds most bad files, before any time is spent on decoding.
func (r *Reader) Survey(sets ...*Set) (Survey, error) {
	var files []string
	for _, s := range sets {
		files = append(files, s.Files...)
	}
	headers := make([]picture.Header, len(files))
	err := eachImage(files, func(i int) error {
		file, err := r.search.open(files[i])
		if err != nil {
			return err
		}
		defer file.Close()
		f, err := picture.Open(file, r.decoders.memory)
		if err == nil {
			headers[i] = f.Header
		}
		return err
	})
	if err != nil {
		return Survey{}, err
	}
	l := picture.Layout{Height: headers[0].Height, Width: headers[0].Width, Channels: 1}
	sum, oneSize, longest := digest.New(), true, 0
	checksums := make(map[string]uint32, len(files))
	for i, h := range headers {
		checksums[files[i]] = h.Checksum
		sum.Add(binary.LittleEndian.AppendUint32([]byte(r.search.withinFolder(files[i])), h.Checksum))
		if !h.Grey {
			l.Channels = 3
		}
		oneSize, longest = oneSize && h.Width == l.Width && h.Height == l.Height, max(longest, h.Width, h.Height)
		r.deep = r.deep || h.Deep
	}
	resized := !oneSize || longest > largestOwnSize
	if resized {
		l.Height, l.Width = min(longest, defaultSize), min(longest, defaultSize)
	}
	return Survey{l, resized, sum.String(), checksums}, nil
}
