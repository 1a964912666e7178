package scaling

import (
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/runtime/mesh"
)

// Profile finds which ops take the time. The zero value is ready.
type Profile struct{ spans mesh.Profile }

// Attach is the [eager.Option] that records a context's ops.
func (p *Profile) Attach(c *eager.Context) { mesh.RunnerOf(c).UseProfile(&p.spans) }

// Shares returns each op's share of the time of all that have been recorded.
func (p *Profile) Shares() map[string]float64 {
	shares := map[string]float64{}
	p.spans.Read(func(_ []mesh.Span, totals map[string]mesh.Total) {
		var all float64
		for _, total := range totals {
			all += total.Time.Seconds()
		}
		for name, total := range totals {
			shares[name] = total.Time.Seconds() / max(all, 1e-9)
		}
	})
	return shares
}
