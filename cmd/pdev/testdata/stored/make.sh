#!/bin/sh
# shellcheck disable=SC2086 # $rows is several arguments
# Writes a folder's files with the command of its release: sh make.sh v1 PDEV
# v1 is commit c1f02f1, v2 is 322bf27, and v3 is the commit that added it.
# A line of the folder's "runs" has a name, the data and flags of pdev train.
set -euf
folder=$1 pdev=$2

while read -r name data flags; do
	stem=$folder/$name model=$folder/$name.safetensors
	train="$pdev train --json --log-level error --devices 1 $flags" rows=--digits
	if [ "$data" != digits ]; then
		train="$train --data $data" rows="--data $data"
	fi
	case $name in
	graph) model=$stem.onnx ;;
	tuned) model=$stem.folder ;;
	esac
	rm -f "$stem.ckpt"
	$train --steps 7 --checkpoint "$stem.ckpt" --out "$model" >/dev/null
	case $stem in v2/dates | v2/cnn | v2/gpt) $pdev export "$model" --out "$stem.onnx" ;; esac

	$pdev eval "$model" $rows --json | sed 's/,"classes".*/}/' >"$stem.score"
	if [ "$name" = gpt ]; then
		$pdev generate "$model" --prompt "1 and " --length 20 --temperature 1 --json >"$stem.predictions"
	else
		$pdev predict "$model" $rows --json | sed 's/,"file".*/}/; 21,$d' >"$stem.predictions"
	fi

	# The first's checkpoint is too large to keep, and the second's has the absolute path of its base.
	if [ "$name" = words ] || [ "$name" = tuned ]; then
		rm "$stem.ckpt"
		continue
	fi

	# The first steps of the run that continues the checkpoint, and its end.
	cp "$stem.ckpt" later.ckpt
	$train --checkpoint later.ckpt >later.events
	{ grep '"step",' later.events | head -n 5 && sed -n 's/,"seconds".*/}/p' later.events; } >"$stem.events"
	rm later.ckpt later.events
done <"$folder/runs"
