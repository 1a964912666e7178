"""Checks the tests' exports with ONNX's checker, and runs them in ONNX Runtime.

Usage: PDEV_ONNX_EXPORTS=FOLDER go test ./train/onnx -run Export; python check_exports.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def check(model: Path) -> None:
    onnx.checker.check_model(model, full_check=True)
    call = np.load(model.with_suffix(".npz"))
    (got,) = onnxruntime.InferenceSession(model).run(None, {"input": call["input"]})
    np.testing.assert_allclose(got, call["output"], rtol=1e-4, atol=1e-5, strict=True)
    if model.stem in {"log1p", "expm1", "small_loss"}:  # whose small results count
        np.testing.assert_allclose(got, call["output"], rtol=1e-5)


if __name__ == "__main__":
    models = sorted(Path(sys.argv[1]).glob("*.onnx"))
    for model in models:
        print(model.stem, flush=True)
        check(model)
    sys.exit(0 if models else "the folder has no export")
