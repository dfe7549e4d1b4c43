#!/usr/bin/env bash
# A job a trial, all into one run folder, with no standing server:
#
#   sbatch deployments/slurm-array.sh /data/mimic --preset paper --set encoders.chess=chess.pth.tar
#
# `paper` has 27 trials. For another grid, `bical run ... --dry-run` numbers them: pass --array.
# A job that runs out of time resumes when it is submitted again.
#SBATCH --job-name=bical
#SBATCH --array=0-26
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=24:00:00
set -euo pipefail

# The cache and the runs must be on storage that all nodes share, and that supports locks.
export BICAL_CACHE="${BICAL_CACHE:-$PWD/cache}"
exec bical run "$@" --trial "$SLURM_ARRAY_TASK_ID"
