// Package oracle has only tests. They compare the values and derivatives of 111 ops
// with those that PyTorch computed in float64.
//
// TestOracle runs each case in float32 and float64, on every kernel set that the
// processor has, eagerly and traced, on one device and on three. It reads
// testdata/ops.jsonl.gz, which "make_cases.py 1 8 19" wrote, or else the file that
// PDEV_ORACLE names by its absolute path. Dimensions of 100 and more reach the
// kernels' blocked paths. Pass -count=1, because go test's cache does not notice a
// change to a file outside the module:
//
//	python internal/testing/oracle/testdata/make_cases.py 7 4 150 > "$PWD/ops.jsonl"
//	PDEV_ORACLE="$PWD/ops.jsonl" go test -count=1 ./internal/testing/oracle -run TestOracle
//
// The script needs PyTorch and torchvision, and defines each op's meaning. It writes a JSON object
// per line:
//
//	id, op, attrs    the case's name, the op, and its arguments that are not tensors
//	inputs, output   tensors: dtype (float, int64 or bool), shape and row-major data,
//	                 with "NaN", "+Inf" and "-Inf" as strings
//	upstream, grads  an output gradient and the VJP for each input, null where that
//	                 is no float; absent where they are not finite
//	error            true in place of output: the op must fail
//
// An element may be off by 1e-4 in float32, and 1e-9 in float64, times the greater
// of 1 and the expected tensor's largest finite magnitude, or the element's own for
// an elementwise op. NaN, infinities, shapes, integers and bools must match exactly.
// Forward mode must satisfy ⟨upstream, JVP(v)⟩ = ⟨grads, v⟩ for a random v.
package oracle
