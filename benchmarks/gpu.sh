#!/usr/bin/env bash
# Runs every test and benchmark that needs a GPU, one after another, so that none disturbs the next.
#
#   benchmarks/gpu.sh [CIFAR10_FOLDER]
#
# Run it in the environment that has Rung. The searches are kept in RUNG_HOME, if that is set.
set -euo pipefail
data=$([ $# -gt 0 ] && realpath "$1" || echo cifar10)
export RUNG_HOME=$(realpath -m "${RUNG_HOME:-$(mktemp -d)}")
cd "$(dirname "$0")/.."
python -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "PyTorch sees no GPU.")'

python -m pytest -m gpu tests/trainables
python benchmarks/step.py --data "$data"
python -m benchmarks.epochs --data "$data"
time {
  python -m rung run examples/cifar10-fast.yaml "parameters.data=$data"
  python -m rung retrain cifar10-fast --all-data
}
python -m rung run examples/cifar10.yaml "parameters.data=$data"
python -m rung retrain cifar10
python -m benchmarks.studies --data "$data"
echo "The searches are in $RUNG_HOME"
