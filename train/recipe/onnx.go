package recipe

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
)

// graphRecipe fine-tunes an ONNX file.
type graphRecipe struct {
	path  string
	graph *graphFile
}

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
	g.graph, err = openGraph(g.path)
	if err != nil {
		return err
	}
	if r.Augment && g.graph.hasWholeTargets() {
		return configErrorf("--augment would move the images and not their targets, of which %s has one for each pixel", g.path)
	}
	if e := g.graph.encoding; e != nil && (e.Table != nil || e.Images != nil || e.Task == data.NextToken) {
		source.Encoding = e
	}
	r.inheritEncoding(&source)
	r.Kind, r.Batch = models.ONNX, cmp.Or(r.Batch, g.graph.defaultBatch())
	r.Rows, err = g.graph.openData(source)
	return source.blameEncoding(err)
}

// Build fits the graph and the data to each other.
func (g *graphRecipe) Build(r *Run) error {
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
	if hasONNXName(r.Out) && g.graph.Save(refuseAll{}) == onnxfile.ErrTooLarge { //nolint:errorlint // Save does not wrap it
		return fmt.Errorf("--out: %w; write the weights as safetensors", onnxfile.ErrTooLarge)
	}
	if err := r.checkMemory(float64(r.Parameters)); err != nil {
		return err
	}
	r.About.Encoding = r.Rows.Encoding
	r.About.Description, err = g.describe()
	return err
}

// refuseAll is a writer for seeing whether a write would begin.
type refuseAll struct{}

func (refuseAll) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

// describe returns what a checkpoint records of the model. A graph is not stored in
// it, so its file's checksum is, for a run to continue only with the same constants.
func (g *graphRecipe) describe() (json.RawMessage, error) {
	file, err := os.Open(g.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, file); err != nil {
		return nil, err
	}
	return json.Marshal(map[string]string{"kind": models.ONNX, "checksum": fmt.Sprintf("%08x", sum.Sum32())})
}

func (*graphRecipe) Load(r *Run, weights *checkpoint.File) error {
	if err := weights.LoadModel(r.Network); err != nil {
		return fmt.Errorf("%w; check --model and --data", err)
	}
	return nil
}

func (*graphRecipe) Save(r *Run, path string) error {
	if hasONNXName(path) {
		return saveONNX(r, path)
	}
	return checkpoint.SaveModel(checkpoint.Path(path), r.Network, r.About)
}

func saveONNX(r *Run, path string) error {
	predictor, err := r.Predictor()
	if err != nil {
		return err
	}
	return checkpoint.Path(path).Replace(predictor.WriteONNX)
}
