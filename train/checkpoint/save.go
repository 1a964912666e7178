package checkpoint

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/safetensors"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/nn"
)

// The format, as docs/training.md describes it.
const (
	formatVersion = 1

	versionKey  = "pdev.version"
	kindKey     = "pdev.kind"
	modelKey    = "pdev.model"
	encodingKey = "pdev.encoding"
	progressKey = "pdev.progress"
	checksumKey = "pdev.checksum"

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
}

// SaveModel replaces the store's file with a model's [nn.StateDict].
func SaveModel(store Store, model any, about About) error {
	return save(store, KindModel, Checkpoint{Model: model, About: about})
}

// Save replaces the store's file with a checkpoint. No step may run meanwhile.
func Save(store Store, c Checkpoint) error { return save(store, KindCheckpoint, c) }

func save(store Store, kind Kind, c Checkpoint) error {
	if store == nil {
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
	var tensors []safetensors.Tensor
	ctx := eager.NewContext()
	for name, v := range variables {
		t, err := encode(name, ctx.Read(v))
		if err != nil {
			return fmt.Errorf("saving %q: %w", name, err)
		}
		tensors = append(tensors, t)
	}
	if kind == KindCheckpoint {
		hash := sha256.New()
		metadata[checksumKey] = blankChecksum()
		if err := safetensors.Write(hash, tensors, metadata); err != nil {
			return err
		}
		metadata[checksumKey] = hex.EncodeToString(hash.Sum(nil))
	}
	return store.Replace(func(w io.Writer) error { return safetensors.Write(w, tensors, metadata) })
}

// blankChecksum stands in for the checksum while the file is hashed.
func blankChecksum() string { return strings.Repeat("0", 2*sha256.Size) }

func (c Checkpoint) metadata(kind Kind) (map[string]string, error) {
	// Python's libraries take "format" to say whose layouts the tensors have.
	metadata := map[string]string{"format": "pt", versionKey: strconv.Itoa(formatVersion), kindKey: string(kind)}
	var encoding json.RawMessage
	if c.Encoding != nil {
		var err error
		if encoding, err = json.Marshal(c.Encoding); err != nil || c.Encoding.Validate() != nil {
			return nil, fmt.Errorf("saving the data's encoding: %w", errors.Join(err, c.Encoding.Validate()))
		}
	}
	for key, text := range map[string]json.RawMessage{modelKey: c.Description, encodingKey: encoding, progressKey: c.Progress} {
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
