// Package table reads CSV, TSV and JSON Lines files as people save them.
//
// [Parse] works out how a file was saved: its character set (charset.go), its
// separator (separator.go), and which of its first rows is the header
// (header.go). [Table.Read] then returns columns of numbers or of text, in two
// passes over the rows: one to see what each column holds and how it writes
// numbers (survey.go), and one to convert it (column.go).
//
// Tables that need no layout worked out, such as JSON Lines (json.go), Parquet and
// values in memory, fill a [Grid], and are then read in the same two passes.
//
// Where a file can be read in two ways, the error names the line, the column
// and the cause. Whatever is skipped is told in [Table.Notes].
package table
