// Package table reads CSV and TSV files as people save them.
//
// [Parse] works out how a file was saved: its character set (charset.go), its
// separator (separator.go), and which of its first rows is the header
// (header.go). [Table.Read] then returns columns of numbers or of text, in two
// passes over the rows: one to see what each column holds and how it writes
// numbers (survey.go), and one to convert it (column.go).
//
// Where a file can be read in two ways, the error names the line, the column
// and the cause. Whatever is skipped is told in [Table.Notes].
package table
