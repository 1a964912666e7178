package data

import "github.com/pdev/pdev/eager"

// gathered is a data set whose inputs a function writes as they are read: a table's or images.
type gathered struct {
	origin
	length   int
	fields   []eager.Spec
	inputs   func(dst []float32, rows []int) error
	targets  elements // unused if there is one field
	resident bool
}

func (g *gathered) Len() int             { return g.length }
func (g *gathered) Fields() []eager.Spec { return g.fields }
func (g *gathered) inMemory() bool       { return g.resident }

func (g *gathered) Read(rows []int, dst []eager.Buffer) error {
	if err := checkRead(rows, dst, g.length, g.fields); err != nil {
		return err
	}
	if len(dst) > 1 {
		g.targets.gather(dst[1], rows, 1)
	}
	return g.inputs(eager.Data[float32](dst[0]), rows)
}
