// Package source opens the files that data is read from: those of any
// io/fs.FS, and the members of a zip archive.
//
// A [File] is a stream with its compression undone, whatever the file's name. A reader
// takes a header from it, and then asks for the rest as a [Blob]. The blob is
// mapped into memory if the file allows that, and otherwise loaded.
//
// Whatever is loaded is first taken from a [Budget], so a file that is too
// large, or a small one that inflates to too much, is an error and not a crash.
package source
