// Package bench measures pdev on the work that the scripts in bench/peers give to
// PyTorch, JAX, TensorFlow, OpenBLAS, MKL and Open MPI, by the same timing rule.
//
// [Select] picks benchmarks by prefix, and [Run] reports a [Line] for each:
//
//	train/      a traced training step on all devices, in samples/s
//	eager/      the same step, op by op
//	infer/      one row in evaluation mode on all cores, in samples/s
//	gemm/       a float32 matrix product on one core, in GFLOP/s
//	kernel/     an elementwise or row-wise kernel on one core, in µs
//	dispatch/   one small eager op, in µs
//	allreduce/  a float32 sum over all devices, in µs
//	fma/        the processor's float32 ceiling, in GFLOP/s
//	memory/     the rate at which all cores read memory, in GB/s
//	variant/    training at odd sizes and large batches; run only when asked for
//	op/         every op and its gradient on one core, in µs; likewise
//
// A figure is the median of five windows of about 0.4 s, after a warm-up. The
// ceiling is the best of the five.
//
// [Read] parses saved lines, pdev's or the peers', [Medians] merges repeated
// rounds, and [Compare] sets the best peer beside a line. The script bench/compare
// does all of that in alternating rounds, by way of the command pdev bench.
package bench
