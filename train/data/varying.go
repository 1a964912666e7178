package data

// Varying is a data set whose rows differ from epoch to epoch, as augmented ones do.
// A [Loader] reads each epoch from ForEpoch. The data set's own Read gives rows that
// never vary: those are what is scored and predicted.
type Varying interface {
	Dataset
	// ForEpoch returns a data set of the same length and fields. A row of it depends only
	// on the seed, the epoch and the row's index, so that a run resumes exactly.
	ForEpoch(seed uint64, epoch int) Dataset
}

// forEpoch returns the rows of an epoch, with a panic as an error.
func forEpoch(d Dataset, seed uint64, epoch int) (rows Dataset, err error) {
	defer catch(&err)
	if v, ok := d.(Varying); ok {
		return v.ForEpoch(seed, epoch), nil
	}
	return d, nil
}

// ForEpoch implements [Varying], so that a part of a data set varies as the whole does.
func (s *subset) ForEpoch(seed uint64, epoch int) Dataset {
	if !varies(s.Dataset) {
		return s
	}
	return &subset{Dataset: s.Dataset.(Varying).ForEpoch(seed, epoch), rows: s.rows}
}

func varies(d Dataset) bool {
	if s, ok := d.(*subset); ok {
		return varies(s.Dataset)
	}
	_, ok := d.(Varying)
	return ok
}
