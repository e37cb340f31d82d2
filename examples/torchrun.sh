#!/usr/bin/env bash
# Run once on each node, with --out on a disk that all of them see:
#   NODES=2 NODE=0 FIRST_NODE=host0 GPUS=4 examples/torchrun.sh kemlp/gtsrb --data.root DIR --out RUN
set -euo pipefail

torchrun --nnodes "$NODES" --node-rank "$NODE" --nproc-per-node "$GPUS" \
    --master-addr "$FIRST_NODE" --master-port "${PORT:-29500}" \
    -m robustlab train "$@" --trainer.num_nodes "$NODES" --trainer.devices "$GPUS"
