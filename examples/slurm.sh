#!/usr/bin/env bash
# sbatch examples/slurm.sh kemlp/gtsrb --data.root DIR
# If the job is requeued, it finds its run folder again and continues.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

srun robustlab train "$@" --trainer.num_nodes "$SLURM_NNODES" --trainer.devices "$SLURM_NTASKS_PER_NODE" \
    --trainer.precision bf16-mixed
