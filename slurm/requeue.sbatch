#!/bin/bash
# Many nodes. The job is warned before its time limit, checkpoints, and requeues itself.
#     sbatch requeue.sbatch JOB.toml
#SBATCH --job-name=extforge
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=1
#SBATCH --time=12:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=%x-%j.log

# Load modules here. With Open MPI, the type is pmix.
job=${1:?give the job file after the name of this script}
extforge=(extforge)
export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmi2}
max_restarts=100
# End of settings.

restarts=${SLURM_RESTART_COUNT:-0}
if ((restarts > max_restarts)); then
    echo "not going on: the job has used all its restarts" >&2
    exit 75
fi
# Killed MPICH ranks leave shared memory under their job and step numbers, on which a requeued job
# would hang. So each start uses a step number of its own.
for ((step = 0; step < restarts; step++)); do
    srun --nodes=1 --ntasks=1 --ntasks-per-node=1 --mpi=none true
done

# On SIGTERM, wait for the ranks' checkpoint. SLURM itself requeues a job that it pre-empts.
trap : TERM
mark=$("${extforge[@]}" batch-mark "$job") || exit
# Each rank runs a thread on each of its CPUs. Some versions of srun do not inherit their number.
srun --kill-on-bad-exit=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "${extforge[@]}" run "$job"
code=$?
# A call that timed out may yet have been carried out, so the job's state is asked before each try.
for pause in 1 2 4 8 15 30 60 60 120 120 240 240 0; do
    "${extforge[@]}" batch-continue "$job" $code "$mark" $((max_restarts - restarts)) || exit $code
    scontrol requeue "$SLURM_JOB_ID" && exit $code
    sleep $pause
done
echo "not going on: SLURM did not requeue the job; submit it again" >&2
exit $code
