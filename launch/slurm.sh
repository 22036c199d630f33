#!/usr/bin/env bash
# `attnjax train` on every GPU of a Slurm job. See docs/scaling.md.
#SBATCH --job-name=attnjax
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
# Two minutes before the time limit, training saves and stops.
#SBATCH --signal=TERM@120
set -euo pipefail

# Left to itself, JAX gives a task one GPU, however many its node has.
last=$((${SLURM_GPUS_ON_NODE:?ask sbatch for GPUs with --gpus-per-node=N} - 1))
export JAX_LOCAL_DEVICE_IDS=$(seq -s, 0 "$last")

# Some releases of Slurm do not pass the job's CPUs on to its step.
exec srun --cpus-per-task="$SLURM_CPUS_PER_TASK" python -m attnjax train --distributed "$@"
