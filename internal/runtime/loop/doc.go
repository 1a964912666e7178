// Package loop walks arrays of any dtype and rank for the ops of package eager:
// it broadcasts, permutes, reduces and indexes, and hands each contiguous run of
// floats to package kernels.
//
// Nothing here allocates once the Env's scratch memory has grown, and nothing
// checks shapes or dtypes: an op's Infer has done that. A function that takes an
// Env computes only the Env's range, and gives the same bits for any range.
package loop
