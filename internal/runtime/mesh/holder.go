package mesh

// RunnerHolder holds the Runner of an eager.Context, which embeds it. Its method is not
// exported, so the library's packages can reach inside and users cannot.
type RunnerHolder struct{ held Runner }

func (h *RunnerHolder) heldRunner() *Runner { return &h.held }

// RunnerOf returns the runner of a context.
func RunnerOf(context interface{ heldRunner() *Runner }) *Runner { return context.heldRunner() }
