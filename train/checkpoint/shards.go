package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/internal/message"
)

// indexSuffix ends the name of a model's index, as in model.safetensors.index.json.
const indexSuffix = ".index.json"

// source is a file, and for an index a way to the files beside it.
type source struct {
	name   string // for errors; may be empty
	open   func() (io.ReadCloser, error)
	beside func(name string) source // nil unless it is an index
}

func storeSource(store Store) source {
	s := source{name: nameOf(store), open: store.Open}
	if p, ok := store.(*pathStore); ok && strings.HasSuffix(p.path, indexSuffix) {
		s.beside = func(name string) source { return storeSource(Path(filepath.Join(filepath.Dir(p.path), name))) }
	}
	return s
}

func fsSource(fsys fs.FS, name string) source {
	s := source{name: name, open: func() (io.ReadCloser, error) { return fsys.Open(name) }}
	if strings.HasSuffix(name, indexSuffix) {
		s.beside = func(shard string) source { return fsSource(fsys, path.Join(path.Dir(name), shard)) }
	}
	return s
}

// readIndex returns the name of the shard that holds each tensor.
func readIndex(r io.ReaderAt, size int64) (map[string]string, error) {
	if size > safetensors.MaxHeader {
		return nil, fmt.Errorf("%w: an index has at most 100 MB", ErrDamaged)
	}
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	if err := json.NewDecoder(io.NewSectionReader(r, 0, size)).Decode(&index); err != nil || len(index.Shards) == 0 {
		return nil, fmt.Errorf("%w: an index is JSON with a weight_map from tensors to files", ErrDamaged)
	}
	for _, shard := range index.Shards {
		if !filepath.IsLocal(shard) || message.Printable(shard) != shard {
			return nil, fmt.Errorf("%w: the shard %s is no file in the index's folder",
				ErrDamaged, message.Quote(shard))
		}
	}
	return index.Shards, nil
}

// joinShards returns the tensors that an index lists, as one file. Each shard is given to
// read, and together they may have limit bytes.
func joinShards(index source, limit int64, read func(io.ReaderAt, int64) (*File, error)) (*File, error) {
	var shardOf map[string]string
	err := access(index, func(r io.ReaderAt, size int64) (err error) {
		shardOf, err = readIndex(r, size)
		return err
	})
	if err != nil {
		return nil, err
	}
	whole := &File{
		Summary: Summary{Kind: KindWeights, Metadata: map[string]string{}}, name: index.name,
		contents: map[string]*safetensors.File{},
	}
	for _, name := range slices.Compact(slices.Sorted(maps.Values(shardOf))) {
		var shard *File
		err := access(index.beside(name), func(r io.ReaderAt, size int64) (err error) {
			limit -= size
			if limit < 0 {
				return tooLarge(sizeLimit() - limit)
			}
			shard, err = read(r, size)
			return err
		})
		if errors.Is(err, fs.ErrNotExist) { // which would say that there is no model
			err = fmt.Errorf("%w: its shard %s is missing", ErrDamaged, message.Quote(name))
		}
		if err != nil {
			return nil, named(index.name, err)
		}
		maps.Copy(whole.Metadata, shard.Metadata)
		for _, t := range shard.Tensors {
			if shardOf[t.Name] == name {
				whole.Tensors, whole.contents[t.Name] = append(whole.Tensors, t), shard.contents[t.Name]
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(shardOf)) {
		if _, ok := whole.contents[name]; !ok {
			return nil, named(index.name, fmt.Errorf("%w: the shard %s lacks the tensor %s",
				ErrDamaged, message.Quote(shardOf[name]), message.Quote(name)))
		}
	}
	sortByName(whole.Tensors)
	return whole, nil
}
