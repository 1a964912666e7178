package digest

import (
	"math/rand/v2"
	"testing"
)

func TestPiecesAddUpToTheSumOfTheWhole(t *testing.T) {
	var check Sum
	if check.Add([]byte("123456789")); check.String() != "cbf43926e3069283" { // the catalogued check values
		t.Errorf("got %v", &check)
	}
	r := rand.New(rand.NewPCG(1, 2))
	var whole, joined Sum
	for _, size := range []int{0, 1, 7, 0, 255, 256, 70_001} {
		bytes := make([]byte, size)
		for i := range bytes {
			bytes[i] = byte(r.Uint32())
		}
		var piece Sum
		piece.Add(bytes)
		whole.Add(bytes)
		if joined.Append(piece); joined != whole {
			t.Fatalf("after %d bytes more: got %v, want %v", size, &joined, &whole)
		}
	}
}
