package mesh

// Step is the outcome of a transaction, by which a layer can tell whether an
// assignment that it saw still stands.
type Step struct {
	Outer  *Step
	Failed bool
}

// Undone reports whether the step, or one around it, has failed.
func (s *Step) Undone() bool {
	for ; s != nil; s = s.Outer {
		if s.Failed {
			return true
		}
	}
	return false
}
