// Package spill keeps what has an entry for each row of a data set, however many rows there are.
//
// An [Array] is written once, from start to end, and is quick to read in that order. Its pages belong to a
// [Store], which holds them in memory while it has room, and after that in a temporary file. So code that
// uses arrays is the same, and gives the same results, whether or not the data fits. [Texts], [Set] and
// [Scatter] are built on arrays.
//
// The tasks of a cluster may share a store ([Store.Share]). All run the same code, and can read any array, but
// each works on its [Shares] and keeps only the pages that it has written.
//
// A disk may fail at any access, and checking each would bury the code that uses them. So a failure
// unwinds the stack as a panic, and a function that uses a store defers [Catch] to make that its error.
package spill
