#!/bin/bash
# One run on one node. It checkpoints before the time limit; submit it again to go on.
#     sbatch single-node.sbatch JOB.toml
#SBATCH --job-name=extforge
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=1
#SBATCH --time=12:00:00
#SBATCH --signal=USR1@120
#SBATCH --no-requeue
#SBATCH --output=%x-%j.log

# Load modules here. With Open MPI, the type is pmix.
job=${1:?give the job file after the name of this script}
extforge=(extforge)
export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmi2}
# End of settings.

# On SIGTERM, wait for the ranks' checkpoint.
trap : TERM
# Each rank runs a thread on each of its CPUs. Some versions of srun do not inherit their number.
srun --kill-on-bad-exit=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "${extforge[@]}" run "$job"
