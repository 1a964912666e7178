// Package dense reads the elements of an array that lies in a file as it was
// written: of any numeric type, in either byte order, by rows or by columns.
//
// A format's package parses a [Header]. An [Array] joins that to the bytes, and
// converts only the rows that are asked for, so an image stays a byte a pixel.
package dense
