package bench

import (
	"testing"
	"time"

	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/testing/expect"
)

func TestServingJobsRunOnSmallModels(t *testing.T) {
	const sizes = `"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32,
		"vocab_size": 100}`
	const encoder, decoder = `{"model_type": "bert", ` + sizes, `{"model_type": "llama", ` + sizes
	r := expect.Must(newRunner(t.Context(), Config{Devices: 1, Window: time.Microsecond}))
	for _, c := range []struct {
		serving
		unit string
	}{
		{serving{encoder, eager.Qint8, measureEmbedding}, samplesPerSecond},
		{serving{encoder, eager.Float32, measureQueries}, samplesPerSecond},
		{serving{decoder, eager.Bfloat16, measurePrefill}, tokensPerSecond},
		{serving{decoder, eager.Qint4, measureDecoding}, tokensPerSecond},
	} {
		if line, err := c.run(r); err != nil || !(line.Value > 0 && line.Value < 1e8) || line.Unit != c.unit {
			t.Errorf("%s, %v: got %+v, %v", c.unit, c.weights, line, err)
		}
	}
}
