package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/train/checkpoint"
	"github.com/pdev/pdev/train/data"
	"github.com/pdev/pdev/train/models"
	"github.com/pdev/pdev/train/nn"
)

// fineTuning is what a run on an ONNX file, or with frozen weights, adds to another.
type fineTuning struct {
	graphPath string
	freeze    []string
	graph     *graphFile // nil without graphPath
}

func (o *trainOptions) addModelFlags(cmd *cobra.Command, usage string) {
	kinds := models.Kinds()
	cmd.Flags().Var(&checkedFlag{strings.Join(kinds, "|") + "|M.onnx", "", func(text string) error {
		if o.model.Kind, o.graphPath = text, ""; slices.Contains(kinds, text) {
			return nil
		}
		if o.model.Kind, o.graphPath = models.ONNX, text; !hasONNXName(text) && !onnxfile.IsPath(text) {
			return fmt.Errorf("choose one of %s, or give an ONNX file", strings.Join(kinds, " "))
		}
		return nil
	}}, "model", usage)
	// It fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc("model", func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		if slices.ContainsFunc(kinds, func(kind string) bool { return strings.HasPrefix(kind, typed) }) {
			return kinds, cobra.ShellCompDirectiveNoFileComp
		}
		return []string{"onnx"}, cobra.ShellCompDirectiveFilterFileExt
	})
	cmd.Flags().StringArrayVar(&o.freeze, "freeze", nil, "keep the weights whose names match this `PATTERN`, such as 'encoder.*', as they are; it may be repeated")
	completeWith(cmd, "freeze")
}

func hasONNXName(name string) bool { return strings.EqualFold(filepath.Ext(name), ".onnx") }

// openGraph loads the file of --model, on every task. If pdev wrote it, its weights mean
// something only with the encoding that it has.
func (t *training) openGraph() (err error) {
	if t.graphPath == "" {
		return nil
	}
	if t.given("hidden") {
		return usagef("an ONNX model is trained as it stands: leave out --hidden")
	}
	if t.graph, err = openGraph(t.graphPath); err != nil {
		return err
	}
	if t.images.augment && t.graph.hasWholeTargets() {
		return usagef("--augment would move the images and not their targets, of which %s has one for each pixel", t.graphPath)
	}
	if e := t.graph.encoding; e != nil && (e.Table != nil || e.Images != nil || e.Task == data.NextToken) {
		t.data.Encoding = e
	}
	t.fit.Batch = cmp.Or(t.fit.Batch, t.graph.defaultBatch())
	return nil
}

// openRows reads the file of --data.
func (t *training) openRows() (*data.Bundle, error) {
	if t.graph == nil {
		return openData(t.app, t.dataPath, t.data)
	}
	return t.graph.openData(t.app, t.dataPath, t.data)
}

// buildFromGraph fits the graph and the data to each other.
func (t *training) buildFromGraph() error {
	predictor, err := t.graph.fitTo(t.app, t.bundle)
	if err != nil {
		return err
	}
	t.network, t.model = predictor.Module(), predictor.Description()
	t.graph.configure(&t.trainer, predictor)
	for _, p := range t.graph.Parameters {
		t.parameters += eager.Spec{Shape: p.Shape()}.Size()
	}
	if t.parameters == 0 {
		return fmt.Errorf("%s has no weights to train; see pdev inspect", t.graphPath)
	}
	if hasONNXName(t.outPath) && t.graph.Save(refuseAll{}) == onnxfile.ErrTooLarge { //nolint:errorlint // Save does not wrap it
		return fmt.Errorf("--out: %w; write the weights as safetensors", onnxfile.ErrTooLarge)
	}
	return t.checkMemory(float64(t.parameters))
}

// refuseAll is a writer for seeing whether a write would begin.
type refuseAll struct{}

func (refuseAll) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

// freezeWeights applies --freeze. A pattern also matches what lies below its name, and
// a weight's name in PyTorch if the exporter changed that.
func (t *training) freezeWeights() error {
	if len(t.freeze) == 0 {
		return nil
	}
	parameters, err := nn.Parameters(t.network)
	if err != nil {
		return err
	}
	var origins map[string]string
	if t.graph != nil {
		origins = t.graph.Origins()
	}
	// A graph's names may have slashes, which path.Match would not let a star match.
	plain := strings.NewReplacer("/", "\x00").Replace
	for _, pattern := range t.freeze {
		matched := false
		for _, p := range parameters {
			for _, name := range []string{p.Name, cmp.Or(origins[p.Name], p.Name)} {
				whole, err := path.Match(plain(pattern), plain(name))
				below, _ := path.Match(plain(pattern)+".*", plain(name))
				if err != nil {
					return usagef("--freeze %s: %v", message.Quote(pattern), err)
				}
				if whole || below || name == pattern {
					p.Frozen, matched = true, true
				}
			}
		}
		if !matched {
			return fmt.Errorf("--freeze %s matches no weight; pdev inspect lists a model's", message.Quote(pattern))
		}
	}
	trained, err := nn.Trainable(t.network)
	if err == nil && len(trained) == 0 {
		return errors.New("--freeze leaves no weight to train")
	}
	t.log.Info(fmt.Sprintf("training %d of %d tensors", len(trained), len(parameters)))
	return err
}

// about returns what a checkpoint records of the model. A graph is not stored in
// it, so its file's checksum is, for a run to continue only with the same constants.
func (t *training) about() (checkpoint.About, error) {
	about := checkpoint.About{Description: t.model.JSON(), Encoding: t.bundle.Encoding}
	if t.graph == nil {
		return about, nil
	}
	file, err := os.Open(t.graphPath)
	if err != nil {
		return about, err
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, file); err != nil {
		return about, err
	}
	about.Description, err = json.Marshal(map[string]string{"kind": models.ONNX, "checksum": fmt.Sprintf("%08x", sum.Sum32())})
	return about, err
}

// writeModel writes the file of --out.
func (t *training) writeModel() (err error) {
	if !hasONNXName(t.outPath) {
		return checkpoint.SaveModel(checkpoint.Path(t.outPath), t.network, t.fit.About)
	}
	predictor, err := models.NewPredictor(t.network, t.bundle.Encoding)
	if err != nil {
		return err
	}
	return checkpoint.Path(t.outPath).Replace(predictor.WriteONNX)
}
