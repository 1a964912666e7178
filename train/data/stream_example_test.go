package data_test

import (
	"fmt"
	"log"

	"github.com/pdev/pdev/train/data"
)

// readings is a stream of a program's own. The result of a database's query is one as it is.
type readings struct{ row int }

func (*readings) Columns() ([]string, error) { return []string{"degrees", "state"}, nil }
func (*readings) Err() error                 { return nil }

func (r *readings) Next() bool {
	r.row++
	return r.row <= 1000
}

func (r *readings) Scan(dest ...any) error {
	degrees, state := r.row%50-20, "water"
	if degrees < 0 {
		state = "ice"
	}
	*dest[0].(*any), *dest[1].(*any) = degrees, state
	return nil
}

func ExampleOpenStream() {
	b, err := data.OpenStream(&readings{}, data.Options{Label: "state"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(b.Train.Len(), b.Test.Len(), b.Encoding.Classes)
	// Output: 800 200 [ice water]
}
