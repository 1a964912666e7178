package table

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/format/spill"
	"github.com/pdev/pdev/internal/testing/expect"
)

func TestAFloat32IsTheNumberThatItIsSpelledAs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	values := []float32{0.1, 1e-4, 99999.99, 1e5, 123456792, math.MaxFloat32, math.SmallestNonzeroFloat32}
	for power := -20; power < 20; power++ {
		v := float32(math.Ldexp(1, power))
		values = append(values, v, math.Nextafter32(v, 0), math.Nextafter32(v, 2*v))
	}
	for range 50_000 {
		values = append(values, float32(math.Ldexp(random.NormFloat64(), random.IntN(40)-20)),
			float32(random.IntN(1e7))/float32(math.Pow10(random.IntN(9))),
			float32(math.Ldexp(float64(random.IntN(1<<16)), -random.IntN(20)))) // which may be ties
	}
	for _, v := range values {
		if want := expect.Must(strconv.ParseFloat(fmt.Sprint(v), 64)); widen(v) != want {
			t.Fatalf("%v became %v", v, widen(v))
		}
	}
}

func TestRowsSpanTheChunksOfALongFile(t *testing.T) {
	const rows = 3000
	textOf := func(i int) string { return strconv.Itoa(i%7) + strings.Repeat(`é,"x"`, 300+i%7) + "\nend" }
	var comma strings.Builder
	w, objects := csv.NewWriter(&comma), make([]map[string]any, rows)
	_ = w.Write([]string{"n", "text"})
	for i := range rows {
		_ = w.Write([]string{strconv.Itoa(i), textOf(i)})
		objects[i] = map[string]any{"n": i, "text": textOf(i)}
	}
	w.Flush()
	for name, file := range map[string]string{
		"CSV": comma.String() + "Total,\n", "an array on one line": string(expect.Must(json.Marshal(objects))),
	} {
		store, budget := spill.NewStore(0), source.NewBudget(1<<20)
		table := expect.Must(Parse(expect.Must(Load(strings.NewReader(file), nil, store)), Hints{}, budget))
		lines, columns, err := table.Read([]As{Numbers, Text}, 0, budget)
		if err != nil || lines.Len() != rows || name == "CSV" && lines.At(rows-1) != 2*rows {
			t.Fatalf("%s: %v", name, err)
		}
		for i := range rows {
			if columns[0].Cells.At(i) != float64(i) ||
				columns[1].Value(columns[1].Cells.At(i)) != strings.ReplaceAll(textOf(i), "\n", " ") {
				t.Fatalf("%s: row %d differs", name, i)
			}
		}
		store.Close()
	}
	mixed := "é\n" + strings.Repeat("plain\n", firstChunk/5) + "caf\xe9\n"
	_, err := Load(strings.NewReader(mixed), nil, spill.NewStore(1<<30))
	expect.Error(t, err, fmt.Sprint("line ", firstChunk/5+2), "no text")
}
