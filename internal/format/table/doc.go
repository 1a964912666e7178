// Package table reads CSV, TSV and JSON Lines files as people save them.
//
// [Load] makes text of the bytes, and [Parse] works out how that was saved: its
// separator (separator.go), and which of its first rows is the header
// (header.go). [Table.Read] then returns columns of numbers or of text, in two
// passes over the rows: one to see what each column holds and how it writes
// numbers (survey.go), and one to convert it (read.go).
//
// Tables that need no layout worked out, such as JSON Lines (json.go), Parquet and
// values in memory, fill a [Grid], and are then read in the same two passes. So are
// several files that [Join] has made one table of.
//
// Text and cells are kept in a store of package spill, so a table may be larger than memory. If tasks share
// that store, each parses, surveys and converts only its own files.
//
// Where a file can be read in two ways, the error names the line, the column
// and the cause. Whatever is skipped is told in [Table.Notes].
package table
