// Package picture decodes image files to pixels of one size and one layout.
//
// [Open] reads a file, and tells its size and what decoding will cost. [File.Decode] then writes
// its pixels, upright and in a [Format], and [Convert] does the same for an image in memory.
// Each format's file adds what its decoder leaves out, such as the EXIF orientation.
package picture
