#!/bin/sh
# Writes this folder's files with the command of the first release: sh make.sh PDEV
set -eu
pdev=$1

# record NAME TABLE FLAGS...: a checkpoint after 5 steps, its predictions, and the last event of the run that continues it.
record() {
	name=$1 table=../tables/$2
	shift 2
	rm -f "$name.ckpt"
	"$pdev" train --data "$table" "$@" --devices 1 --checkpoint "$name.ckpt" --steps 5 --out "$name.safetensors"
	"$pdev" predict "$name.safetensors" --data "$table" --json | head -n 20 >"$name.predictions"
	cp "$name.ckpt" later.ckpt
	"$pdev" train --data "$table" "$@" --devices 1 --checkpoint later.ckpt --json | grep '"done"' >"$name.done"
	rm later.ckpt
}

record shops shops.csv --hidden 4
record garages missing-means-none.csv --hidden 4 --validation 0.2 --patience 3 --lr 0.01
record prices integer-prices.csv --hidden 2
