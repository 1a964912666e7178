// Package picture decodes image files to bytes of one size and one layout.
//
// [Open] reads a file's header, which tells its size and what decoding will cost.
// [File.Decode] then writes its pixels, upright and resized to a [Layout], and
// [Convert] does the same for an image in memory. Whatever a file's mode, the
// result has 8 bits a channel, and what is transparent is white.
package picture
