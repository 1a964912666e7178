package pretrained

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/internal/message"
)

const (
	weightsFile = "model.safetensors"
	indexFile   = "model.safetensors.index.json"
)

// A stored tensor is one in a file, which has not been read yet.
type stored struct {
	safetensors.Info
	file     *safetensors.File
	data     io.ReaderAt
	fileName string
	used     bool
	adapter  bool // it comes from an adapter's file
}

// openFiles has the files of weights that are open while a model loads. A mapping outlives its file.
type openFiles []io.Closer

func (o *openFiles) close() {
	for _, file := range *o {
		_ = file.Close() // it was only read
	}
}

// weights returns the tensors of a folder, or of a folder in it, from one file or from shards.
func (o *openFiles) weights(f folder, dir string) []*stored {
	if tensors, found := o.tensors(f, path.Join(dir, weightsFile)); found {
		return tensors
	}
	index, text := f.config(path.Join(dir, indexFile))
	if text == nil {
		f.lacksWeights(path.Join(dir, weightsFile),
			path.Join(dir, "pytorch_model.bin"), path.Join(dir, "pytorch_model.bin.index.json"))
		return nil
	}
	var all []*stored
	shards := setting[map[string]string](index, "weight_map", nil, "the file of each tensor", nil)
	for _, shard := range slices.Compact(slices.Sorted(maps.Values(shards))) {
		tensors, found := o.tensors(f, path.Join(dir, shard))
		if !found {
			f.fail(fmt.Errorf("the shard %s, which %s lists, is missing; download the model again",
				message.Printable(shard), indexFile))
		}
		all = append(all, tensors...)
	}
	return all
}

// lacksWeights fails for a folder without the wanted file, and says so if it has a pickle instead.
func (f folder) lacksWeights(wanted string, pickles ...string) {
	if *f.err != nil {
		return
	}
	if i := slices.IndexFunc(pickles, f.has); i >= 0 {
		f.fail(pickleError(strings.TrimSuffix(pickles[i], ".index.json")))
	}
	f.fail(fmt.Errorf("it has no %s; download the weights, or choose a model that has them as safetensors", wanted))
}

func pickleError(name string) error {
	return fmt.Errorf("the weights in %s are a pickle, which can run code, so pdev does not read it; "+
		"load the model in Python and write safetensors with save_pretrained", message.Printable(name))
}

// tensors reads the header of one file.
func (o *openFiles) tensors(f folder, name string) (tensors []*stored, found bool) {
	file, size := f.open(name)
	if file == nil {
		return nil, false
	}
	*o = append(*o, file)
	data, ok := file.(io.ReaderAt)
	if !ok { // such as a file in a zip archive
		whole, err := io.ReadAll(file)
		f.fail(err)
		data = bytes.NewReader(whole)
	}
	header, err := safetensors.Open(data, size)
	if err != nil {
		start := make([]byte, 32)
		_, _ = data.ReadAt(start, 0) // a short file leaves zeros
		f.fail(checkPointer(name, start))
		if errors.Is(err, safetensors.ErrFormat) && (start[0] == 0x80 || bytes.HasPrefix(start, []byte("PK"))) {
			f.fail(pickleError(name))
		}
		f.fail(fmt.Errorf("%s: %w; download it again", message.Printable(name), err))
		return nil, true
	}
	for _, info := range header.Tensors {
		tensors = append(tensors, &stored{Info: info, file: header, data: data, fileName: message.Printable(name)})
	}
	return tensors, true
}

// equal compares two tensors a piece at a time, so that neither has to be in memory.
func (a *stored) equal(b *stored) bool {
	if a == b && a != nil {
		return true
	}
	if a == nil || b == nil || a.DType != b.DType || !slices.Equal(a.Shape, b.Shape) {
		return false
	}
	const piece = 1 << 20
	x, y := make([]byte, piece), make([]byte, piece)
	for done := int64(0); done < a.Size; done += piece {
		size := min(piece, a.Size-done)
		n, _ := a.data.ReadAt(x[:size], a.Offset+done)
		m, _ := b.data.ReadAt(y[:size], b.Offset+done)
		if int64(min(n, m)) < size || !bytes.Equal(x[:size], y[:size]) {
			return false
		}
	}
	return true
}
