#!/usr/bin/env bash
# Run a command beside a private SLURM of two nodes: cluster.sh COMMAND...
# It has no authentication, so it lives in a network namespace of its own. Needs root.
set -euo pipefail
if [[ -z ${EXTFORGE_TEST_SLURM:-} ]]; then
    EXTFORGE_TEST_SLURM=1 exec unshare --net --mount bash "$0" "$@"
fi
ip link set lo up
ip addr add 127.0.0.2/8 dev lo # SLURM resolves no address while 127.0.0.1 is the only one.
mount -t tmpfs tmpfs /dev/shm

state=$(mktemp -d)
host=$(hostname -s)
mkdir "$state"/{controller,spool-n1,spool-n2,tmp-n1,tmp-n2}
export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" << EOF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=10
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=20
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/spool-%n
TmpFS=$state/tmp-%n
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/%n.pid
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/%n.log
NodeName=n[1-2] NodeHostname=$host NodeAddr=127.0.0.1 Port=[16821-16822] CPUs=8
PartitionName=test Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
EOF

wait_until() {
    for _ in $(seq 300); do
        [[ $("${@:2}") == "$1" ]] && return
        sleep 0.2
    done
    return 1
}

shut_down() {
    # Shutting down alone would leave running jobs alive.
    scancel --user=root
    wait_until "" squeue --noheader || true
    scontrol shutdown
    rm -rf "$state" 2> /dev/null || true # The controller may still be saving its state.
}

slurmctld
slurmd -N n1
slurmd -N n2
trap shut_down EXIT
wait_until "idle 2" sinfo --noheader --partition=test --format="%t %D"
"$@"
