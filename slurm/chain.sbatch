#!/bin/bash
# For sites that forbid requeueing: each job that is not done submits the next. That has the same
# size, time, partition, account and QOS; set any other option in this file.
#     sbatch chain.sbatch JOB.toml
#SBATCH --job-name=extforge
#SBATCH --nodes=2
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
max_restarts=100
# End of settings.

restarts=${EXTFORGE_CHAIN_RESTARTS:-0}
# On SIGTERM, wait for the ranks' checkpoint.
trap : TERM
mark=$("${extforge[@]}" batch-mark "$job") || exit
# Each rank runs a thread on each of its CPUs. Some versions of srun do not inherit their number.
srun --kill-on-bad-exit=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "${extforge[@]}" run "$job"
code=$?

submit_successor() {
    local scripts limit
    # A call that timed out may yet have been carried out. No other job has this script's path.
    scripts=$(squeue --me --noheader --format=%o) || return
    grep -qF -- "$0" <<< "$scripts" && return
    limit=$(squeue --noheader --format=%l --jobs="$SLURM_JOB_ID") && [[ $limit ]] || return
    sbatch --dependency="afterany:$SLURM_JOB_ID" --nodes="$SLURM_JOB_NUM_NODES" \
        --time="${limit%%$'\n'*}" --partition="$SLURM_JOB_PARTITION" \
        ${SLURM_NTASKS:+"--ntasks=$SLURM_NTASKS"} \
        ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
        ${SLURM_NTASKS_PER_NODE:+"--ntasks-per-node=$SLURM_NTASKS_PER_NODE"} \
        ${SLURM_JOB_ACCOUNT:+"--account=$SLURM_JOB_ACCOUNT"} \
        ${SLURM_JOB_QOS:+"--qos=$SLURM_JOB_QOS"} \
        ${SLURM_ARRAY_TASK_ID:+"--array=$SLURM_ARRAY_TASK_ID"} \
        --export="ALL,EXTFORGE_CHAIN_RESTARTS=$((restarts + 1))" "$0" "$@"
}

for pause in 1 2 4 8 15 30 60 60 120 120 240 240 0; do
    "${extforge[@]}" batch-continue "$job" $code "$mark" $((max_restarts - restarts)) || exit $code
    submit_successor "$@" && exit $code
    sleep $pause
done
echo "not going on: SLURM did not take the next job; submit it again" >&2
exit $code
