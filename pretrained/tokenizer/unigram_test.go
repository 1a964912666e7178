package tokenizer

import "testing"

// The values are those of a copy.deepcopy of a Tokenizer that Python's tokenizers 0.22 read from JSON.
func TestScoresAreTheLibrarysToTheLastBit(t *testing.T) {
	for text, want := range map[string]float64{
		"-9.671821594238281":  -9.67182159423828,
		"-12.818873405456543": -12.818873405456545,
		"-12.257965087890625": -12.257965087890623,
		"-13.237168312072754": -13.237168312072754,
	} {
		if got, err := parseScore(text, false); got != want || err != nil {
			t.Errorf("%s is read as %v, %v; want %v", text, got, err, want)
		}
	}
}
