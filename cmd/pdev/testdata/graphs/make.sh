#!/bin/sh
# Tunes PyTorch's exports with the command of commit 322bf27, and keeps what that printed: sh make.sh PDEV PYTHON
set -euf
pdev=$1 exports=../../../../train/onnx/testdata/pytorch

$2 -c '
import numpy as np
random = np.random.default_rng(0)
ids = random.integers(11, size=(6, 4))
np.savez("tokens", x_train=ids[:, :3], y_train=ids[:, 1:])
np.savez("points", x_train=random.random((6, 4), "f"), y_train=np.arange(6) % 2)'

while read -r name data; do
	train="$pdev train --json --log-level error --model $exports/$name.onnx --data $data --lr 0.05 --batch 2"
	rm -f "$name.ckpt"
	$train --steps 3 --checkpoint "$name.ckpt" --out "$name.safetensors" >/dev/null
	cp "$name.ckpt" later.ckpt
	$train --steps 6 --checkpoint later.ckpt --out "$name.onnx" | grep '"step",' >"$name.events"
	$pdev eval "$name.onnx" --data "$data" --json | sed 's/,"classes".*/}/' >"$name.score"
	if [ "$name" = language-new ]; then
		$train --steps 1 --init "$name.safetensors" | grep '"step",' >"$name.init"
	fi
	rm later.ckpt
done <runs
