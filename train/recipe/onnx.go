package recipe

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
	"github.com/pdev/pdev/train/onnx"
)

// graphRecipe fine-tunes an ONNX file.
type graphRecipe struct {
	path     string
	graph    *graphFile
	record   graphRecord
	unfrozen map[string]bool // the tensors that --unfreeze names
}

// graphRecord is what a checkpoint records of the model. The graph is not stored in it, so
// checksums are, for a run to continue only with the same constants.
type graphRecord struct {
	Checksum string `json:"checksum"`
	// Constants is that of the buffers which --init changed, if any.
	Constants string `json:"constants,omitempty"`
	Kind      string `json:"kind"`
	// Version is 0 if the weights are those of [onnx.Verbatim], as in the releases up to 322bf27.
	Version int    `json:"version,omitempty"`
	LoRA    int    `json:"lora,omitempty"`
	Weights string `json:"weights,omitempty"`
}

const graphVersion = 2

// isGraph reports whether the name of a model is the path of an ONNX file.
func isGraph(model string) bool {
	return model != "" && !slices.Contains(models.Kinds(), model) && (hasONNXName(model) || onnxfile.IsPath(model))
}

func hasONNXName(name string) bool { return strings.EqualFold(filepath.Ext(name), ".onnx") }

func (g *graphRecipe) Files() []File { return GraphFiles("--model", g.path) }

// GraphFiles lists an ONNX file and those of its external data, for [CheckOutputs].
func GraphFiles(flag, path string) []File {
	files := []File{{flag, path}}
	if file, err := onnxfile.Open(path); err == nil { // loading reports one that cannot be opened
		defer file.Close()
		for _, name := range file.External {
			files = append(files, File{flag, filepath.Join(filepath.Dir(path), name)})
		}
	}
	return files
}

// Open loads the file, on every task. If pdev wrote it, its weights mean something only with the
// encoding that it has.
func (g *graphRecipe) Open(r *Run, source Source) (err error) {
	if r.Hidden != nil {
		return configErrorf("an ONNX model is trained as it stands: leave out --hidden")
	}
	if err := checkAdapters(r); err != nil {
		return err
	}
	if err := g.load(r); err != nil {
		return err
	}
	if g.graph.Quantized() {
		return fmt.Errorf("%s rounds its activations to integers, which no gradient passes; "+
			"tune the file that it was made from, and quantize the result", g.path)
	}
	if r.Augment && g.graph.hasWholeTargets() {
		return configErrorf("--augment would move the images and not their targets, of which %s has one for each pixel",
			g.path)
	}
	if err := g.startFromInit(r); err != nil {
		return fmt.Errorf("--init: %w", err)
	}
	if e := g.graph.encoding; e != nil && (e.Table != nil || e.Images != nil || e.Task == data.NextToken) {
		source.Encoding = e
	}
	r.inheritEncoding(&source)
	g.graph.retargets = true
	g.keepOldReading(r, &source)
	r.Kind, r.Batch = models.ONNX, cmp.Or(r.Batch, g.graph.defaultBatch())
	r.Rows, err = g.graph.openData(source)
	return source.blameEncoding(err)
}

func checkAdapters(r *Run) error {
	switch {
	case r.Merge && r.LoRA == 0:
		return configErrorf("--merge needs adapters: add --lora 8")
	case r.Weights != 0 && r.LoRA == 0:
		return configErrorf("--weights is for the weights that are not trained: add --lora 8")
	case r.Weights != 0 && r.Init != "":
		return configErrorf("--init would replace weights that --weights has quantized: leave out one of them")
	}
	return nil
}

// load opens the graph with the parameters that the run is to have.
func (g *graphRecipe) load(r *Run) error {
	options, err := g.oldOptions(r)
	if err != nil {
		return err
	}
	if options == nil {
		g.record.Version = graphVersion
	}
	if len(r.Unfreeze) > 0 {
		g.unfrozen, err = matchConstants(g.path, r.Unfreeze)
		if err != nil {
			return err
		}
		choose := func(name string, trained bool) bool { return trained || g.unfrozen[name] }
		options = append(options, onnx.WithParameters(choose))
	}
	if r.Weights != 0 {
		options, g.record.Weights = append(options, onnx.WithWeights(r.Weights)), r.Weights.String()
	}
	g.graph, err = openGraph(g.path, options...)
	if err != nil {
		return err
	}
	// What the first output has is found anew, since the head may change.
	delete(g.graph.Metadata, models.EncodingKey)
	delete(g.graph.Metadata, models.OutputKey)
	return nil
}

// matchConstants returns the floats of a file that patterns name.
func matchConstants(path string, patterns []string) (map[string]bool, error) {
	s, err := onnx.Inspect(path)
	if err != nil {
		return nil, Advise(err)
	}
	tensors, chosen := onnx.Parameters{}, map[string]bool{}
	for _, v := range slices.Concat(s.Constants, s.Parameters) {
		if v.DType.IsFloat() {
			tensors[v.Name] = nn.NewParameter(v.Name, eager.Scalar(0.0))
		}
	}
	for _, pattern := range patterns {
		matched, err := nn.Match(tensors, pattern)
		if err != nil {
			return nil, patternError("--unfreeze", pattern, "tensor")
		}
		for _, p := range matched {
			chosen[p.Name] = true
		}
	}
	return chosen, nil
}

// Build fits the graph and the data to each other.
func (g *graphRecipe) Build(r *Run) (err error) {
	loaded := g.graph.Parameters
	if !r.start.Earlier.Old {
		if err := g.graph.fitHead(r); err != nil {
			return err
		}
	}
	if r.LoRA > 0 {
		if err := g.adapt(r, loaded); err != nil {
			return fmt.Errorf("--lora: %s: %w", g.path, err)
		}
	}
	predictor, err := g.graph.fitTo(r.Logger, r.Rows)
	if err != nil {
		return err
	}
	r.Network = predictor.Module()
	g.graph.configure(&r.Trainer, predictor)
	for _, p := range g.graph.Parameters {
		r.Parameters += eager.Spec{Shape: p.Shape()}.Size()
	}
	if r.Parameters == 0 {
		return fmt.Errorf("%s has no weights to train; see pdev inspect", g.path)
	}
	if r.LoRA == 0 {
		g.showGuesses(r)
	}
	if err := cmp.Or(r.checkMemory(float64(r.Parameters)), g.checkOut(r.Out)); err != nil {
		return err
	}
	g.record.Kind, r.About.Encoding = models.ONNX, r.Rows.Encoding
	g.record.Checksum, err = checksum(g.path)
	if err != nil {
		return err
	}
	r.About.Description, err = json.Marshal(g.record)
	return err
}

// adapt gives the graph adapters. It trains whole only a new last layer, and what --unfreeze names.
func (g *graphRecipe) adapt(r *Run, loaded onnx.Parameters) (err error) {
	var whole []string
	for name, p := range g.graph.Parameters {
		if loaded[name] != p || g.unfrozen[name] {
			whole = append(whole, name)
		}
	}
	g.record.LoRA = r.LoRA
	model, err := g.graph.WithLoRA(nn.NewInitializer(r.Seed+1), r.LoRA, 2*float64(r.LoRA), whole...)
	if err == nil {
		g.graph.Model = model
	}
	return err
}

// showGuesses names the tensors that the file leaves in doubt, and that the user has said nothing of.
func (g *graphRecipe) showGuesses(r *Run) {
	doubtful := onnx.Parameters{}
	for _, name := range g.graph.Guesses() {
		doubtful[name] = cmp.Or(g.graph.Parameters[name], nn.NewParameter(name, eager.Scalar(0.0)))
	}
	for _, pattern := range slices.Concat(r.Freeze, r.Unfreeze) {
		stated, _ := nn.Match(doubtful, pattern) // which need match none of these
		for _, p := range stated {
			delete(doubtful, p.Name)
		}
	}
	var weights, constants []string
	for _, name := range slices.Sorted(maps.Keys(doubtful)) {
		if g.graph.Parameters[name] != nil {
			weights = append(weights, name)
		} else {
			constants = append(constants, name)
		}
	}
	const doubt = "the file does not say whether these are weights or constants, and "
	if len(weights) > 0 {
		r.Logger.Warn(doubt + "they are trained unless --freeze names them: " + message.QuoteList(weights))
	}
	if len(constants) > 0 {
		r.Logger.Warn(doubt + "they stay as they are unless --unfreeze names them: " + message.QuoteList(constants))
	}
}

// checkOut reports, before training, a model that could not be written.
func (g *graphRecipe) checkOut(path string) error {
	switch {
	case hasONNXName(path) && errors.Is(g.graph.Save(refuseAll{}), onnxfile.ErrTooLarge):
		return fmt.Errorf("--out: %w; write the weights as safetensors", onnxfile.ErrTooLarge)
	case path == "" || hasONNXName(path):
		return nil
	}
	if _, err := g.weights(); err != nil {
		return fmt.Errorf("--out: %w; or give an --out that ends in .onnx", err)
	}
	return nil
}

// refuseAll is a writer for seeing whether a write would begin.
type refuseAll struct{}

func (refuseAll) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func checksum(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	_, err = io.Copy(sum, file)
	return fmt.Sprintf("%08x", sum.Sum32()), err
}

// Load has nothing left to do: the weights of Init may change the graph, so Open has loaded them.
func (*graphRecipe) Load(*Run, *checkpoint.File) error { return nil }

func (g *graphRecipe) Save(r *Run, path string) error {
	if hasONNXName(path) {
		return saveONNX(r, path)
	}
	weights, err := g.weights()
	if err != nil {
		return err
	}
	return checkpoint.SaveModel(checkpoint.Path(path), weights, r.About)
}

// weights returns what a file of the weights alone holds.
func (g *graphRecipe) weights() (any, error) {
	if g.record.Version == 0 { // which the module has no names for, since they have drifted apart or together
		return g.graph.Parameters, nil
	}
	return g.graph.StateDict()
}

func saveONNX(r *Run, path string) error {
	predictor, err := r.Predictor()
	if err != nil {
		return err
	}
	return checkpoint.Path(path).Replace(predictor.WriteONNX)
}
