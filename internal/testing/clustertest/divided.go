package clustertest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/pdev/pdev/collective"
)

// scattersAndGathers has arrays with fewer rows than tasks, with uneven parts, and of several segments.
func scattersAndGathers(c collective.Cluster) error {
	value := func(task, i int) float32 { return 1 / float32(1+(i+7*task)%1000) }
	var arrays []collective.Divided
	for _, shape := range [][2]int{{1, 5}, {7, 3}, {1001, 4400}, {c.Tasks(), 0}} {
		rows, width := shape[0], shape[1]
		whole := make([]float32, rows*width)
		for i := range whole {
			whole[i] = value(c.Task(), i)
		}
		own := (rows + c.Tasks() - 1 - c.Task()) / c.Tasks()
		arrays = append(arrays, collective.Divided{Whole: whole, Part: make([]float32, own*width), Rows: rows})
	}
	if err := errors.Join(c.StartReduceScatter(arrays)(), c.StartGather(arrays)()); err != nil {
		return err
	}
	var sums [1000]float32
	for i := range sums {
		for task := range c.Tasks() {
			sums[i] += value(task, i)
		}
	}
	for k, a := range arrays {
		for i, got := range a.Whole.([]float32) {
			if got != sums[i%1000] {
				return fmt.Errorf("element %d of array %d is %v, not %v", i, k, got, sums[i%1000])
			}
		}
	}
	// One task has other rows, and then a part of the wrong size.
	rows := c.Tasks() * (1 + min(c.Task(), 1))
	odd := []collective.Divided{{Whole: make([]int32, 2*c.Tasks()), Part: make([]int32, 2), Rows: rows}}
	if err := shared(c.StartGather(odd)(), "disagree", "task:1"); err != nil {
		return err
	}
	odd[0].Rows, odd[0].Part = c.Tasks(), make([]int32, 2+min(c.Task(), 1))
	return shared(c.StartReduceScatter(odd)(), "task:1", "in the part")
}

// answersFetches has task 0 fetch while the others are in a collective, and then all fetch at once.
func answersFetches(c collective.Cluster) error {
	content := func(task int) []byte { return bytes.Repeat([]byte{byte(task), 1, 2}, 30_000) }
	next := (c.Task() + 1) % c.Tasks()
	offer, err := c.Offer(func(offset, _ int) []byte {
		bytes := content(c.Task())
		return bytes[min(offset, len(bytes)):]
	})
	if err != nil {
		return err
	}
	fetch := func() error {
		got := make([]byte, 80_000)
		err := c.Fetch([]collective.Piece{
			{Bytes: got[7:], Task: next, Offer: offer, Offset: 11},
			{Bytes: got[:7], Task: next, Offer: offer, Offset: 4},
		})
		if err != nil || slices.Equal(got, content(next)[4:][:len(got)]) {
			return err
		}
		return errors.New("a fetch gave other bytes")
	}
	if c.Task() == 0 {
		err = fetch()
	} else {
		c.Withdraw(offer)
	}
	_, errGather := c.AllGather(nil)
	if err := c.Agree(errors.Join(err, errGather, fetch())); err != nil {
		return err
	}
	if c.Fetch([]collective.Piece{{Bytes: make([]byte, 2), Task: next, Offer: offer, Offset: 89_999}}) == nil {
		return errors.New("a fetch went past the end")
	}
	if c.Task() == 0 {
		c.Withdraw(offer)
	}
	if err := c.Agree(nil); err != nil || fetch() != nil {
		return err
	}
	return errors.New("an offer that all have withdrawn is still held")
}
