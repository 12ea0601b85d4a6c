#!/usr/bin/env bash
# Runs a command with a one-node Slurm cluster on loopback, and then stops the cluster.
# It needs root and Debian's slurm-wlm. Jobs in the partition "urgent" pre-empt the others.
# Usage: tools/local_slurm.sh COMMAND [ARGUMENT...]
set -euo pipefail

# Slurm listens on the address of the host's name, so give this process the name localhost.
if [ "$(hostname)" != localhost ]; then
    exec unshare --uts bash -c 'hostname localhost && exec "$@"' - "$0" "$@"
fi

state="$(mktemp -d)"
export SLURM_CONF="$state/slurm.conf"
head -c 128 /dev/urandom > "$state/munge.key"
chmod 600 "$state/munge.key"
cat > "$SLURM_CONF" <<CONF
ClusterName=local
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$state/munge.socket,cred_expire=10
SlurmUser=root
StateSaveLocation=$state
SlurmdSpoolDir=$state
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=16384
PartitionName=normal Nodes=localhost Default=YES PriorityTier=1
PartitionName=urgent Nodes=localhost PriorityTier=2
CONF

daemons=()
stop() {
    scancel --quiet --user=root || true
    for _ in $(seq 60); do [ -n "$(squeue --noheader)" ] && sleep 1 || break; done
    kill "${daemons[@]}"
    wait
    rm -r "$state"
}
trap stop EXIT
munged --foreground --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
    --pid-file="$state/munge.pid" --seed-file="$state/munge.seed" 2> "$state/munge.log" &
daemons+=($!)
slurmctld -D > "$state/slurmctld.log" 2>&1 &
daemons+=($!)
slurmd -D > "$state/slurmd.log" 2>&1 &
daemons+=($!)

for _ in $(seq 60); do
    if [ "$(sinfo --noheader --format=%t 2> /dev/null)" = idle ]; then
        "$@"
        exit
    fi
    sleep 1
done
tail "$state"/*.log >&2
exit 1
