package terminal

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestOnlyWholeLinesArePassedOn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var text []byte
	for range 60 {
		text = append(append(text, bytes.Repeat([]byte("7"), random.IntN(1<<random.IntN(14)))...), '\n')
	}
	text = append(text, "no end"...)
	for _, size := range []int{1, 100, 4096, len(text)} {
		var got bytes.Buffer
		lines := NewLines(&got)
		for part := range slices.Chunk(text, size) {
			if _, err := lines.Write(part); err != nil || got.Len() > 0 && got.Bytes()[got.Len()-1] != '\n' {
				t.Fatalf("in parts of %d, a line is cut after %d bytes: %v", size, got.Len(), err)
			}
		}
		if got.Len() == 0 || lines.Flush() != nil || !bytes.Equal(got.Bytes(), text) {
			t.Errorf("in parts of %d, got %d bytes of %d", size, got.Len(), len(text))
		}
	}
}
