#!/usr/bin/env bash
# A whole run in one allocation, which goes on after pre-emption and past its wall time:
#   sbatch [OPTIONS OF sbatch] workflows/resume.sbatch CORPUS_OR_JOB [OPTIONS OF lowbow run]
# `lowbow` must be on the PATH.
#SBATCH --job-name=lowbow
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=2G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -u

out_of_time() {
    kill -TERM "$run"
    wait "$run" && exit 0
    scontrol requeue "$SLURM_JOB_ID"
    exit
}
trap out_of_time USR1
trap 'wait "$run"; exit' TERM  # lowbow gets it too, and needs a moment to give up its lock

# Exit status 75 is a busy store. A driver that was killed on another node holds it for up to a minute.
for _ in 1 2 3 4; do
    lowbow run "$@" --set cluster.kind=local --workers "$SLURM_CPUS_PER_TASK" &
    run=$!
    wait "$run"
    status=$?
    [ "$status" -eq 75 ] || break
    sleep 30
done
exit "$status"
