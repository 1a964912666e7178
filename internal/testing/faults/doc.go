// Package faults has the test that a task which is killed, frozen or out of memory ends a divided run with its
// name, and leaves no step half applied. It launches twenty jobs, and so needs the build tag faults.
package faults
