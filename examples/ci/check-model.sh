#!/bin/sh
# A CI step: check-model.sh MODEL GLOB...
# Fails if, once its constants are folded, the model still calls an operator that the target lacks.
set -eu

model=$1
shift
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

pt2opt rewrite "$model" -o "$folder/folded.pt2" --check --quiet
for operator; do
  pt2opt inspect "$folder/folded.pt2" --fail-on-op "$operator" >/dev/null
done
