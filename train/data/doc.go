// Package data turns files, slices and your own sources into batches.
//
// A [Dataset] is rows that can be read in any order. A row has one or more
// fields; by convention the last is the target and the others are inputs.
//
//	Open, OpenPath            arrays, tables, text and folders of images, in one file or several
//	OpenStream                a table whose rows come one after another, as from a database
//	Digits                    1,797 handwritten digits, embedded
//	FromTensors, FromBuffers  what is in memory already
//	FromBatches               any number of rows that a program makes
//	Subset, Split             some rows of another data set
//	Augment, Normalize        another data set, with its images transformed
//
// Opening a file gives a [Bundle]: the training and test rows, and the
// [Encoding] that made numbers of them. Keep that with the model, and open
// other files with it to score or predict them.
//
// A table that does not fit in memory is streamed through temporary files, with the same results.
//
// A [Loader] cuts a data set into batches, epoch after epoch. Its order depends
// only on the seed and the epoch, so a run can resume at any batch.
//
// docs/formats.md has the rules and limits of each format.
package data
