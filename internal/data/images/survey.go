package images

import (
	"encoding/binary"

	"github.com/pdev/pdev/internal/data/digest"
	"github.com/pdev/pdev/internal/format/picture"
)

// Survey is what the headers of all images say.
type Survey struct {
	Headers     []picture.Header
	Fingerprint string
}

// Survey finds most bad files, before any time is spent on decoding.
func (r *Reader) Survey(sets ...*Set) (Survey, error) {
	var files []string
	for _, s := range sets {
		files = append(files, s.Files...)
	}
	headers := make([]picture.Header, len(files))
	err := eachImage(files, func(i int) error {
		return r.open(files[i], func(f *picture.File) error {
			headers[i] = f.Header
			return nil
		})
	})
	sum := digest.New()
	for i, h := range headers {
		sum.Add(binary.LittleEndian.AppendUint32([]byte(files[i]), h.Checksum))
	}
	return Survey{headers, sum.String()}, err
}
