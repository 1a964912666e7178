package eager

import "github.com/pdev/pdev/internal/runtime/mesh"

// locks is the variables that a run holds, in the order of locking.
type locks []variableLock

type variableLock struct {
	variable *Variable
	assigns  bool
}

// acquire takes the locks, unless the runner is cancelled while it waits.
func (l locks) acquire(r *mesh.Runner) error {
	free := 0
	for free < len(l) && l[free].try() {
		free++
	}
	if free == len(l) || r.Done() == nil {
		l[free:].wait()
		return nil
	}
	// A wait for a mutex cannot be given up, so another goroutine does the waiting.
	taken, done := make(chan struct{}), r.Done()
	go func() {
		l[free:].wait()
		select {
		case taken <- struct{}{}:
		case <-done:
			l.release()
		}
	}()
	select {
	case <-taken:
		return nil
	case <-done:
		return r.Err()
	}
}

func (v variableLock) try() bool {
	if v.assigns {
		return v.variable.lock.TryLock()
	}
	return v.variable.lock.TryRLock()
}

func (l locks) wait() {
	for _, v := range l {
		if v.assigns {
			v.variable.lock.Lock()
		} else {
			v.variable.lock.RLock()
		}
	}
}

func (l locks) release() {
	for _, v := range l {
		if v.assigns {
			v.variable.lock.Unlock()
		} else {
			v.variable.lock.RUnlock()
		}
	}
}
