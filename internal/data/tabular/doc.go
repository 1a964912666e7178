// Package tabular turns the columns of a table into a model's numbers.
//
// [Read] takes the columns that are needed from a file, as a [Sheet]. [Sheet.Fit] chooses
// what each becomes, which makes an [Encoding], and [Rows] applies that, or a model's,
// to some of the rows. Each kind of column has a file: numbers.go, dates.go and text.go.
//
// Cells and sets of rows are those of package spill, so a table of any length takes little memory. If tasks share
// the store, each reads and encodes the rows of its own files, and fits its own columns.
package tabular
