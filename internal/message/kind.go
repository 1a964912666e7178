package message

// Kind is a sentinel error that keeps its identity between the tasks of a cluster: if one task
// fails with it, errors.Is finds it on all. Any other cause reaches them as text alone.
type Kind string

func (k Kind) Error() string { return string(k) }
