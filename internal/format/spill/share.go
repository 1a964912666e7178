package spill

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/pdev/pdev/collective"
)

// This file makes one store of those of a cluster's tasks. A page stays with the task that wrote it, and the others
// fetch it if they read it. A task answers only while it fetches too or is in a collective, so a pass is quick if
// all tasks read the others' pages, or none does.
//
// Whatever exchanges something here is a collective, and on a store that is not shared it costs nothing.

// Share joins a new store to those of the other tasks, unless the cluster is nil. All its pages then go to its file.
func (s *Store) Share(cluster collective.Cluster) *Store {
	if cluster == nil {
		return s
	}
	s.cluster, s.task, s.room = cluster, cluster.Task(), 0
	_, err := s.extend(0)
	s.check(err)
	file := s.file // so that the offer does not keep the store alive
	s.offer, err = cluster.Offer(func(offset, count int) []byte {
		bytes := make([]byte, count)
		n, _ := file.ReadAt(bytes, int64(offset)) // the task that asks reports too few
		return bytes[:n]
	})
	stopAt(err)
	runtime.AddCleanup(s, cluster.Withdraw, s.offer)
	return s
}

// Cluster returns the tasks that share the store, or nil.
func (s *Store) Cluster() collective.Cluster { return s.cluster }

// Task returns this task's number among those.
func (s *Store) Task() int { return s.task }

// Tasks returns how many they are.
func (s *Store) Tasks() int {
	if s.cluster == nil {
		return 1
	}
	return s.cluster.Tasks()
}

// End waits until no task reads the store any more, and gives all of them the error of any. Its deferred call
// must follow that of [Catch], and come before that of Close.
func (s *Store) End(err *error) {
	switch {
	case s.cluster == nil || errors.Is(*err, collective.ErrPeer):
	case *err != nil:
		*err = s.cluster.Fail(*err)
	default:
		_, *err = s.cluster.AllGather(nil)
	}
}

func stopAt(err error) {
	if err != nil {
		panic(ended{err})
	}
}

// Join makes an array that of all tasks, one after another. It copies no element.
func (a *Array[T]) Join() {
	s := a.store
	if a.Flush(); s.cluster == nil {
		return
	}
	all := make([]Array[T], s.Tasks())
	all[s.task], *a = *a, Array[T]{store: s}
	s.Exchange(func(task int) []any { return []any{&all[task]} })
	for task := range all {
		a.Extend(&all[task])
	}
}

// Gather returns each task's value, whose fields must be exported.
func Gather[T any](s *Store, mine T) []T {
	all := make([]T, s.Tasks())
	all[s.task] = mine
	s.Exchange(func(task int) []any { return []any{&all[task]} })
	return all
}

// Insist fails on every task unless all give the same values, which what names for the error.
func (s *Store) Insist(what string, values ...any) {
	all := Gather(s, fmt.Sprintln(values...))
	if other := slices.IndexFunc(all, func(theirs string) bool { return theirs != all[0] }); other > 0 {
		stopAt(fmt.Errorf("task:0 and task:%d differ in %s; the rows are divided among the tasks, so give all the same",
			other, what))
	}
}

// Sum returns that of the tasks' counts.
func (s *Store) Sum(mine int) int { return s.Held(mine).Len() }

// Shares divides some files, columns or rows among the tasks of a store. Each has a run of them.
type Shares struct {
	store  *Store
	firsts []int // of each task, and then the number of all
}

// Even returns equal shares of so many.
func (s *Store) Even(count int) Shares {
	firsts := make([]int, s.Tasks()+1)
	for task := range firsts {
		firsts[task] = collective.FirstRow(task, s.Tasks(), count)
	}
	return Shares{s, firsts}
}

// Weighed returns shares whose sizes add up about equally.
func (s *Store) Weighed(sizes []int64) Shares {
	var total, before float64
	for _, size := range sizes {
		total += float64(size + 1)
	}
	firsts := make([]int, s.Tasks()+1)
	for i, size := range sizes {
		middle := before + float64(size+1)/2
		for task := min(int(middle/total*float64(s.Tasks())), s.Tasks()-1); task < s.Tasks(); task++ {
			firsts[task+1] = i + 1
		}
		before += float64(size + 1)
	}
	return Shares{s, firsts}
}

// Held returns the shares of tasks that each say how many they have.
func (s *Store) Held(mine int) Shares {
	firsts := []int{0}
	for task, count := range Gather(s, mine) {
		firsts = append(firsts, firsts[task]+count)
	}
	return Shares{s, firsts}
}

// Len returns the number of all.
func (s Shares) Len() int { return s.firsts[len(s.firsts)-1] }

// Mine returns this task's run [lo, hi).
func (s Shares) Mine() (lo, hi int) { return s.firsts[s.store.task], s.firsts[s.store.task+1] }

// EachMine calls job for each of that run, until one fails.
func (s Shares) EachMine(job func(i int) error) (err error) {
	for i, hi := s.Mine(); i < hi && err == nil; i++ {
		err = job(i)
	}
	return err
}

// Tell gives the other tasks the variables that this one has set for each of its run. See [Store.Exchange].
func (s Shares) Tell(made func(i int) []any) {
	s.store.Exchange(func(task int) (all []any) {
		for i := s.firsts[task]; i < s.firsts[task+1]; i++ {
			all = append(all, func() []any { return made(i) })
		}
		return all
	})
}

// Do is EachMine and then Tell. The other tasks hear of an error by [Store.End].
func (s Shares) Do(job func(i int) error, made func(i int) []any) error {
	err := s.EachMine(job)
	if err == nil {
		s.Tell(made)
	}
	return err
}

// InTurn is Do for jobs of which each goes on from the state that the last has left.
func (s Shares) InTurn(job func(i int), state ...any) {
	for turn := range s.store.Tasks() {
		for i := s.firsts[turn]; turn == s.store.task && i < s.firsts[turn+1]; i++ {
			job(i)
		}
		s.store.Exchange(func(task int) []any {
			if task != turn {
				return nil
			}
			return state
		})
	}
}
