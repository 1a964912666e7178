package eager

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pdev/pdev/internal/runtime/layout"
)

// snapshot gives all reads of one transaction the variables as they were between two steps.
//
// It keeps the value of each variable that it has read, and each of those variables lists it as a reader.
// A step that is about to write one of them first gives the snapshot the old values of all the variables that
// it writes. So nobody waits, and steps on other variables pay nothing.
//
// Locks are taken in this order: variables, then a snapshot, then a variable's list of readers.
type snapshot struct {
	mutex  sync.Mutex
	values map[*Variable]heldValue
	ended  bool
	// brief says that nothing uses the values after the end. They are marked as seen only if a step comes first.
	brief bool
}

type heldValue struct {
	value    layout.Value
	version  uint64
	read     bool         // the transaction has used it
	arriving func() error // as in the variable
}

// readers is the open snapshots that hold a variable.
type readers struct {
	mutex sync.Mutex
	list  []*snapshot
	count atomic.Int32 // its length, which a step reads without the lock
}

// read returns a variable's value in the snapshot or, for a nil one, as it is now.
func (s *snapshot) read(v *Variable) heldValue {
	v.lock.RLock()
	defer v.lock.RUnlock()
	if s == nil {
		v.seen.Store(true)
		return heldValue{v.value, v.version, true, v.arriving}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.hold(v, true)
}

// versionOf returns the version of a variable that the snapshot holds, and whether that has been read.
func (s *snapshot) versionOf(v *Variable) (version uint64, read bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	held := s.values[v]
	return held.version, held.read
}

// hold adds a variable unless the snapshot has it. The caller holds the locks of both.
func (s *snapshot) hold(v *Variable, read bool) heldValue {
	held, ok := s.values[v]
	if !ok && !s.brief || !read && (!ok || held.version == v.version) {
		v.seen.Store(true)
	}
	if ok {
		if read && !held.read {
			held.read = true
			s.values[v] = held
		}
		return held
	}
	if s.values == nil {
		s.values = make(map[*Variable]heldValue, 32)
	}
	held = heldValue{v.value, v.version, read, v.arriving}
	s.values[v] = held
	v.readers.mutex.Lock()
	defer v.readers.mutex.Unlock()
	v.readers.list = append(v.readers.list, s)
	v.readers.count.Add(1)
	return held
}

func (s *snapshot) end() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for v := range s.values {
		v.readers.mutex.Lock()
		v.readers.list = slices.DeleteFunc(v.readers.list, func(other *snapshot) bool { return other == s })
		v.readers.count.Add(-1)
		v.readers.mutex.Unlock()
	}
	s.values, s.ended = nil, true
}

// preserve gives the open snapshots the present values of variables that a step is about to write.
// The caller holds their locks.
func preserve(written []*Variable) {
	var open []*snapshot
	for _, v := range written {
		if v.readers.count.Load() == 0 {
			continue
		}
		v.readers.mutex.Lock()
		for _, s := range v.readers.list {
			if !slices.Contains(open, s) {
				open = append(open, s)
			}
		}
		v.readers.mutex.Unlock()
	}
	for _, s := range open {
		s.mutex.Lock()
		for i := 0; !s.ended && i < len(written); i++ {
			s.hold(written[i], false)
		}
		s.mutex.Unlock()
	}
}
