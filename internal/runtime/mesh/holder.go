package mesh

// eager.Tensor and eager.Context embed these holders. Their methods are not
// exported, so the library's packages can reach inside and users cannot.

// ValueHolder holds a tensor's Value.
type ValueHolder struct{ held Value }

func (h *ValueHolder) heldValue() *Value { return &h.held }

// ValueOf returns the content of a tensor.
func ValueOf(tensor interface{ heldValue() *Value }) *Value { return tensor.heldValue() }

// RunnerHolder holds a context's Runner.
type RunnerHolder struct{ held Runner }

func (h *RunnerHolder) heldRunner() *Runner { return &h.held }

// RunnerOf returns the runner of a context.
func RunnerOf(context interface{ heldRunner() *Runner }) *Runner { return context.heldRunner() }
