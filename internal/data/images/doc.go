// Package images turns folders of image files into rows.
//
// A [Search] lists the files, and [FindSplits] tells which folders are splits and which are
// classes. A [Reader] then decodes each [Set] of files on all cores, within a budget of memory.
package images
