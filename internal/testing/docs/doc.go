// Package docs has the tests that compile and run the Go in README.md and docs/.
//
// A block that begins with "package" is a file. A main package is run, unless it is a server, and any other
// package can be imported by the page's later blocks.
//
// Any other block is a fragment: statements, and perhaps types and functions. It needs no imports, and
// need not use or check what it assigns, since the test fails on any error or failed tensor among that.
// It can use ctx, dev, c and init, what the page's earlier fragments have declared, and whatever
// testdata/PAGE.txt sets up, which is a fragment too. Each page runs in an empty folder of its own,
// with the path of the module in the environment variable MODULE.
//
// A fragment that is a copy of part of a Go file in the module is left to that file's tests.
package docs
