#!/bin/sh
# Writes this folder's models with the command of the release that added them: sh make.sh PDEV
# orders.csv and the images are invented.
set -eu
pdev=$1
rm -f ./*.ckpt

"$pdev" train --data orders.csv --devices 1 --model tabular --hidden 4 --steps 20 --out orders.safetensors
"$pdev" predict orders.safetensors --data orders.csv --json | head -n 20 >orders.predictions
"$pdev" train --data orders.csv --devices 1 --model tabular --hidden 4 --ignore remark --checkpoint orders.ckpt --json | grep '"done"' >orders.done

"$pdev" train --data images --devices 1 --channels 2,4 --image-size 6 --augment --steps 5 --checkpoint images.ckpt --out images.safetensors
"$pdev" predict images.safetensors --data images --json | sed 's/,"file".*/}/' >images.predictions
cp images.ckpt later.ckpt
"$pdev" train --data images --devices 1 --channels 2,4 --image-size 6 --augment --steps 10 --checkpoint later.ckpt --json | grep '"done"' >images.done
rm later.ckpt
