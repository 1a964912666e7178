package source

import (
	"compress/bzip2"
	"compress/gzip"
	"compress/zlib"
	"io"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// maxInflation is the most bytes that one byte of a deflate stream can yield.
const maxInflation = 1032

// codec is a way in which whole files are compressed.
type codec struct {
	magic     []string // one of which begins such a file
	inflation int64    // the most bytes that one of it can yield
	open      func(io.Reader) (io.Reader, error)
}

var codecs = []codec{
	{[]string{"\x1f\x8b\x08"}, maxInflation, func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }},
	{[]string{"\x78\x9c"}, maxInflation, func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) }},
	{[]string{"\x28\xb5\x2f\xfd"}, math.MaxInt32, func(r io.Reader) (io.Reader, error) {
		// With one decoder it starts no goroutine, and so needs no closing.
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
	}},
	{bzip2Magic(), math.MaxInt32, func(r io.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }},
}

// bzip2Magic has each block size, followed by the mark of a block or of the end.
func bzip2Magic() (magic []string) {
	for _, size := range "123456789" {
		magic = append(magic, "BZh"+string(size)+"1AY&SY", "BZh"+string(size)+"\x17rE8P\x90")
	}
	return magic
}

// codecOf returns that of a file which begins with head, or nil.
func codecOf(head []byte) *codec {
	for i, c := range codecs {
		if slices.ContainsFunc(c.magic, func(magic string) bool { return strings.HasPrefix(string(head), magic) }) {
			return &codecs[i]
		}
	}
	return nil
}

// Ending returns that of a file's name in lower case, such as ".csv", before any that tells its compression.
func Ending(name string) string {
	name = strings.ToLower(name)
	if ending := path.Ext(name); slices.Contains([]string{".gz", ".zst", ".zstd", ".bz2", ".deflate"}, ending) {
		name = strings.TrimSuffix(name, ending)
	}
	return path.Ext(name)
}
