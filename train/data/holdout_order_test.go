package data_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/fstest"
	"time"

	"github.com/pdev/pdev/internal/testing/expect"
	"github.com/pdev/pdev/train/data"
)

func TestALogWithAFewLateRowsIsInTheOrderOfTime(t *testing.T) {
	const rows = 400
	late := func(row int) int { return row - 3*(row%50/49) }
	shuffled := rand.New(rand.NewPCG(1, 2)).Perm(rows)
	for name, c := range map[string]struct {
		day  func(row int) int
		want string
	}{
		"some late":          {late, "last"},
		"the newest first":   {func(row int) int { return -late(row) }, "first"},
		"store after store":  {func(row int) int { return row % 100 }, "random"},
		"shuffled":           {func(row int) int { return shuffled[row] }, "random"},
		"nearly all one day": {func(row int) int { return map[int]int{0: -2, 1: -1, 200: -9}[row] }, "random"},
	} {
		text := "day,y\n"
		for row := range rows {
			day := time.Date(2020, 1, 1+c.day(row), 0, 0, 0, 0, time.UTC)
			text += fmt.Sprintf("%s,%d\n", day.Format(time.DateOnly), row%2)
		}
		b := expect.Must(data.Open(fstest.MapFS{"t.csv": {Data: []byte(text)}}, "t.csv", data.Options{Features: true}))
		if got := b.Encoding.Holdout.Rows; got != c.want {
			t.Errorf("%s: the test rows are %s, want %s", name, got, c.want)
		}
	}
}
