package models

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/train/checkpoint"
)

// Migrate returns a model or a checkpoint in its current form. A cnn that flattens as NHWC, as
// those of earlier releases do, gets PyTorch's order, along with its optimizer's state. If the
// file changes, content is the new one's bytes. Otherwise the file is returned as it is.
func Migrate(file *checkpoint.File) (current *checkpoint.File, content []byte, err error) {
	d, err := Parse(file.Description)
	if err != nil || d.Kind != CNN || d.Flatten != FlattenNHWC {
		return file, nil, nil //nolint:nilerr // a file of another model has nothing to migrate
	}
	d = d.Complete()
	reordered := afterFlatten(file, d)
	if reordered == nil {
		return file, nil, nil
	}
	d.Flatten = FlattenNCHW
	saved := checkpoint.Checkpoint{About: checkpoint.About{Description: d.JSON(), Encoding: file.Encoding}}
	model, state, all := variablesFor(file)
	saved.Model, saved.State = model, state
	if file.Kind == checkpoint.KindCheckpoint {
		err = file.Restore(model, state)
	} else {
		err = file.LoadModel(model)
	}
	if err != nil {
		return nil, nil, err
	}
	c, channels := eager.NewContext(), d.Channels[len(d.Channels)-1]
	for _, name := range reordered {
		v := all[name]
		byPixel := c.Reshape(c.Read(v), v.Shape()[0], -1, channels)
		if err := c.Assign(v, c.Reshape(c.Transpose(byPixel, 0, 2, 1), v.Shape()...)); err != nil {
			return nil, nil, fmt.Errorf("%w: its %s does not follow %d channels",
				checkpoint.ErrMismatch, name, channels)
		}
	}
	var store memoryStore
	if file.Kind == checkpoint.KindCheckpoint {
		saved.Progress = withDescription(file.Progress, saved.Description)
		err = checkpoint.Save(&store, saved)
	} else {
		err = checkpoint.SaveModel(&store, model, saved.About)
	}
	if err != nil {
		return nil, nil, err
	}
	content = store.Bytes()
	current, err = checkpoint.Read(bytes.NewReader(content), int64(len(content)))
	return current, content, err
}

// afterFlatten names the tensors whose columns are the flattened features: the first linear layer's
// weight, its copies and its moments. It returns nil if they cannot be told from the others, and
// the file then keeps its order, in which it works as well.
func afterFlatten(file *checkpoint.File, d Description) (names []string) {
	weight := strconv.Itoa(3*len(d.Channels)+1) + ".weight" // each convolution has a ReLU and a pooling
	at := slices.IndexFunc(file.Tensors, func(t checkpoint.TensorInfo) bool { return t.Name == weight })
	if at < 0 || len(file.Tensors[at].Shape) != 2 || len(file.Omitted) > 0 {
		return nil
	}
	// The optimizer numbers the weights that it trains, in the order of the layers.
	weights, moments := 0, map[int][]string{}
	for _, t := range file.Tensors {
		if !slices.Equal(t.Shape, file.Tensors[at].Shape) {
			continue
		}
		var index int
		_, err := fmt.Sscanf(t.Name, "pdev/optimizer/%d.", &index)
		switch {
		case !t.State:
			weights++
		case err == nil:
			moments[index] = append(moments[index], t.Name)
		case strings.HasSuffix(t.Name, "/"+weight):
			names = append(names, t.Name)
		case strings.HasPrefix(t.Name, "pdev/optimizer/"):
			return nil
		}
	}
	switch len(moments) {
	case 0:
		return append(names, weight)
	case weights:
		return append(append(names, weight), moments[slices.Min(slices.Collect(maps.Keys(moments)))]...)
	}
	return nil // of several weights of this shape, some were frozen
}

// variablesFor returns a variable for each tensor of a file: the model's, the others, and all by the file's names.
func variablesFor(file *checkpoint.File) (model, state, all map[string]*eager.Variable) {
	model, state, all = map[string]*eager.Variable{}, map[string]*eager.Variable{}, map[string]*eager.Variable{}
	c := eager.NewContext()
	dtypes := map[string]eager.DType{"F64": eager.Float64, "I32": eager.Int32, "I64": eager.Int64}
	for _, t := range file.Tensors {
		all[t.Name] = eager.NewVariable(t.Name, c.Fill(cmp.Or(dtypes[t.DType], eager.Float32), 0, t.Shape...))
		if t.State {
			state[strings.TrimPrefix(t.Name, "pdev/")] = all[t.Name]
		} else {
			model[t.Name] = all[t.Name]
		}
	}
	return model, state, all
}

// withDescription replaces the copy of the description by which the trainer recognises its checkpoint.
func withDescription(progress, description json.RawMessage) json.RawMessage {
	var fields map[string]json.RawMessage
	var settings map[string]string
	if json.Unmarshal(progress, &fields) != nil || json.Unmarshal(fields["settings"], &settings) != nil ||
		settings == nil {
		return progress // the trainer did not write it
	}
	settings["model description"] = string(description)
	fields["settings"], _ = json.Marshal(settings) // strings cannot fail
	progress, _ = json.Marshal(fields)
	return progress
}

// memoryStore collects the bytes of a file that is saved.
type memoryStore struct{ bytes.Buffer }

func (*memoryStore) Open() (io.ReadCloser, error)                { return nil, fs.ErrNotExist }
func (s *memoryStore) Replace(write func(io.Writer) error) error { return write(&s.Buffer) }
