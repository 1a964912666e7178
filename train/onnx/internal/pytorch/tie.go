package pytorch

import (
	"math"
	"slices"

	"github.com/pdev/pdev/internal/format/onnxfile"
	"github.com/pdev/pdev/internal/runtime/array"
)

// Tie replaces each matrix that an exporter stored as the transposed copy of another by a Transpose
// node, so that they are one weight again. A language model's head is such a copy of its embedding.
// read returns a tensor's elements, which need last only until its next call.
func Tie(m *onnxfile.Model, read func(*onnxfile.Tensor) (array.Array, error)) error {
	matrices := slices.DeleteFunc(slices.Clone(m.Graph.Initializers), func(t *onnxfile.Tensor) bool {
		return len(t.Shape) != 2 || t.Spec().Size() == 0 || !t.Type.DType().IsFloat()
	})
	if len(matrices) < 2 {
		return nil
	}
	g, sources := index(m.Graph), Sources(m)
	// A copy may be of the matrix that it is named after. One of no known name may be of any.
	var copies, originals []*onnxfile.Tensor
	tables, anyCopies, shapes := map[[2]int]bool{}, map[[2]int]bool{}, map[[2]int]bool{}
	isTable := func(t *onnxfile.Tensor) bool {
		return slices.ContainsFunc(g.readers[t.Name], func(u use) bool { return u.is(0, "Gather") })
	}
	for _, t := range matrices {
		if isTable(t) {
			tables[[2]int(t.Shape)] = true
		}
	}
	named := map[string]bool{}
	for _, t := range matrices {
		s, readers, turned := sources[t.Name], g.readers[t.Name], [2]int{t.Shape[1], t.Shape[0]}
		if len(readers) == 0 || !readers[0].is(1, "MatMul", "Gemm") || s.Layout == Same || isTable(t) {
			continue
		}
		unnamed := len(g.held) == 0 && m.Producer == Producer && s.Layout == Computed
		hasOriginal := s.Layout == Transposed && g.stored[s.Names[0]] != nil
		if hasOriginal {
			named[s.Names[0]] = true
		}
		if hasOriginal || unnamed || len(g.held) == 0 && tables[turned] {
			copies, shapes[turned], anyCopies[turned] = append(copies, t), true, anyCopies[turned] || unnamed
		}
	}
	for _, t := range matrices {
		shape := [2]int(t.Shape)
		if shapes[shape] && (named[t.Name] || isTable(t) || anyCopies[shape] && sources[t.Name].Layout == Same) {
			originals = append(originals, t)
		}
	}
	byDigest := map[digest][]*onnxfile.Tensor{}
	for _, t := range originals {
		elements, err := read(t)
		if err != nil {
			return err
		}
		d := digestOf(elements, false)
		byDigest[d] = append(byDigest[d], t)
	}
	var nodes []*onnxfile.Node
	for _, t := range copies {
		if len(originals) == 0 {
			break
		}
		elements, err := read(t)
		if err != nil {
			return err
		}
		d, s := digestOf(elements, true), sources[t.Name]
		at := slices.IndexFunc(byDigest[d], func(original *onnxfile.Tensor) bool {
			return s.Layout == Transposed && s.Names[0] == original.Name ||
				len(g.held) == 0 && d.varied && (s.Layout == Computed || isTable(original))
		})
		if at >= 0 {
			n := &onnxfile.Node{Op: "Transpose", Inputs: []string{byDigest[d][at].Name}, Outputs: []string{t.Name}}
			if reader := g.readers[t.Name][0]; reader.Name != "" {
				n.Name = reader.Name + ":Transpose"
			}
			n.Attributes = []*onnxfile.Attribute{{Name: "perm", Kind: onnxfile.KindInts, Ints: []int64{1, 0}}}
			nodes = append(nodes, n)
		}
	}
	g.derive(nodes)
	return nil
}

// digest stands for a matrix, so that two large ones need not be in memory together.
type digest struct {
	dtype         array.DType
	rows, columns int
	sum           uint64
	varied        bool // since two matrices of zeros are equal by chance
}

// digestOf adds up a hash of each element with its place, which any order of reading gives alike.
func digestOf(a array.Array, transposed bool) digest {
	d := digest{dtype: a.DType, rows: a.Shape[0], columns: a.Shape[1]}
	rowStep, columnStep := d.columns, 1
	if transposed {
		d.rows, d.columns, rowStep, columnStep = d.columns, d.rows, 1, d.rows
	}
	for row := range a.Shape[0] {
		for column := range a.Shape[1] {
			v := array.Float(a, row*a.Shape[1]+column)
			h := math.Float64bits(v) + uint64(row*rowStep+column*columnStep)*0x9e3779b97f4a7c15 // SplitMix64's numbers
			h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
			h = (h ^ h>>27) * 0x94d049bb133111eb
			d.sum += h ^ h>>31
			d.varied = d.varied || v != array.Float(a, 0)
		}
	}
	return d
}
