package checkpoint

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/internal/iface"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
)

// The format, as the package's comment describes it.
const (
	// Version 2 added omittedKey, and version 3 alphaKey. An older file is read as it is.
	formatVersion = 3

	versionKey  = "pdev.version"
	kindKey     = "pdev.kind"
	modelKey    = "pdev.model"
	encodingKey = "pdev.encoding"
	progressKey = "pdev.progress"
	checksumKey = "pdev.checksum"
	omittedKey  = "pdev.omitted"
	alphaKey    = "pdev.lora_alpha"

	statePrefix = "pdev/" // of a checkpoint's tensors that are not the model's
)

// About is what a program needs, beside the weights, to use a model. Both parts
// are optional.
type About struct {
	// Description is any JSON that tells how to build the model.
	Description json.RawMessage `json:"description,omitempty"`
	// Encoding is how a file's rows become the model's input.
	Encoding *data.Encoding `json:"encoding,omitempty"`
}

// Checkpoint is all that a run needs to continue.
type Checkpoint struct {
	Model any
	About
	// State has the variables that are not the model's, such as the optimizer's.
	State map[string]*eager.Variable
	// Progress is any JSON, such as the place in the data.
	Progress json.RawMessage
	// Omit names tensors of the model that never change, such as frozen weights. The file
	// has only their digests, and loads only into a model that has those values already.
	Omit []string
}

// SaveModel replaces the store's file with a model's [nn.StateDict]. If another goroutine is
// training the model, the file has the weights of one step.
func SaveModel(store Store, model any, about About) error {
	return save(store, KindModel, Checkpoint{Model: model, About: about})
}

// Save replaces the store's file with a checkpoint. Its variables are all of one step.
func Save(store Store, c Checkpoint) error { return save(store, KindCheckpoint, c) }

func save(store Store, kind Kind, c Checkpoint) error {
	if iface.IsNil(store) {
		return errNoStore
	}
	metadata, err := c.metadata(kind)
	if err != nil {
		return err
	}
	variables, err := combine(c.Model, c.State)
	if err != nil {
		return err
	}
	var inOrder []*eager.Variable // of the file
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		inOrder = append(inOrder, variables[name])
	}
	now := eager.NewSnapshot(inOrder...)
	defer now.Close()
	byName := map[string]safetensors.Tensor{}
	for name, v := range variables {
		byName[name], err = encode(name, now, v)
		if err != nil {
			return fmt.Errorf("saving %q: %w", name, err)
		}
	}
	if err := omit(c.Omit, byName, metadata); err != nil {
		return err
	}
	tensors := slices.Collect(maps.Values(byName))
	write := func(w io.Writer) error { return safetensors.Write(w, tensors, metadata) }
	if kind != KindCheckpoint {
		return store.Replace(write)
	}
	// The checksum is in the header. A path's header is written again at the end, and any other store needs two passes.
	hashing := func(w io.Writer) error {
		hash := sha256.New()
		metadata[checksumKey] = blankChecksum()
		err := write(io.MultiWriter(hash, w))
		metadata[checksumKey] = hex.EncodeToString(hash.Sum(nil))
		return err
	}
	if path, ok := store.(*pathStore); ok {
		return path.replace(func(f *os.File) error {
			if err := hashing(f); err != nil {
				return err
			}
			return safetensors.WriteHeader(io.NewOffsetWriter(f, 0), tensors, metadata)
		})
	}
	if err := hashing(io.Discard); err != nil {
		return err
	}
	return store.Replace(write)
}

// omit removes the named tensors, and puts their digests in the metadata.
func omit(names []string, tensors map[string]safetensors.Tensor, metadata map[string]string) (err error) {
	if len(names) == 0 {
		return nil
	}
	digests := map[string]string{}
	for _, name := range names {
		t, ok := tensors[name]
		if !ok || strings.HasPrefix(name, statePrefix) {
			return fmt.Errorf("checkpoint: the model has no tensor %q to omit", name)
		}
		digests[name], err = digest(t)
		if err != nil {
			return fmt.Errorf("saving %q: %w", name, err)
		}
	}
	maps.DeleteFunc(tensors, func(name string, _ safetensors.Tensor) bool { return digests[name] != "" })
	text, err := json.Marshal(digests)
	metadata[omittedKey] = string(text)
	return err
}

// digest is a tensor's dtype, its shape and the SHA-256 of its bytes.
func digest(t safetensors.Tensor) (string, error) {
	hash := sha256.New()
	err := t.WriteData(hash)
	return fmt.Sprintf("%s %v %x", t.DType, t.Shape, hash.Sum(nil)), err
}

// blankChecksum stands in for the checksum while the file is hashed.
func blankChecksum() string { return strings.Repeat("0", 2*sha256.Size) }

func (c Checkpoint) metadata(kind Kind) (map[string]string, error) {
	// Python's libraries take "format" to say whose layouts the tensors have.
	metadata := map[string]string{"format": "pt", versionKey: strconv.Itoa(formatVersion), kindKey: string(kind)}
	texts := map[string]json.RawMessage{modelKey: c.Description, progressKey: c.Progress}
	if c.Encoding != nil {
		text, err := json.Marshal(c.Encoding)
		if err := errors.Join(err, c.Encoding.Validate()); err != nil {
			return nil, fmt.Errorf("saving the data's encoding: %w", err)
		}
		texts[encodingKey] = text
	}
	alphas, err := alphasOf(c.Model)
	if len(alphas) > 0 {
		texts[alphaKey], err = json.Marshal(alphas)
	}
	if err != nil {
		return nil, err
	}
	for key, text := range texts {
		if len(text) == 0 {
			continue
		}
		if !json.Valid(text) {
			return nil, fmt.Errorf("saving %s: it is not JSON", key)
		}
		metadata[key] = string(text)
	}
	return metadata, nil
}

// combine returns the variables of a file by the names that it has for them.
func combine(model any, state map[string]*eager.Variable) (map[string]*eager.Variable, error) {
	variables, err := nn.StateDict(model)
	if err != nil {
		return nil, err
	}
	for name := range maps.Keys(variables) {
		if strings.HasPrefix(name, statePrefix) {
			return nil, fmt.Errorf("the model's %q: names that begin with %q are reserved", name, statePrefix)
		}
	}
	for name, v := range state {
		if err := v.Err(); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		variables[statePrefix+name] = v
	}
	return variables, nil
}
