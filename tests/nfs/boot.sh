#!/bin/bash
# The first process of the guest in guest.py. It serves NFS to itself, and runs the script $JOB.
# /run/here/N and /run/there/N are two clients of one export, by NFS version N, each with caches of its own.
trap 'echo o >/proc/sysrq-trigger; sleep 10' EXIT
set -e
. "$JOB.env"

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mkdir /dev/shm
for folder in /dev/shm /run; do mount -t tmpfs tmpfs $folder; done
mkdir -p /run/{disk,{here,there}/{3,4},lib,upper/nfs/v4recovery,work}
ln -s "$MODULES" /run/lib/modules
modprobe -d /run -a nfsd nfsv3 nfsv4 overlay sch_netem
mount -t overlay -o lowerdir=/var/lib,upperdir=/run/upper,workdir=/run/work overlay /var/lib
ip link set lo up

{ cat /etc/passwd; echo _rpc:x:65533:65533::/run:/bin/false; } >/run/passwd
mount --bind /run/passwd /etc/passwd
mkdir /run/rpcbind
rpcbind
echo 0 >/proc/sys/fs/leases-enable  # the server takes both for one client, and would never recall a delegation
mount /dev/ubda /run/disk
mount -t nfsd nfsd /proc/fs/nfsd
touch /var/lib/nfs/{etab,rmtab}
exportfs -i -o rw,no_root_squash,no_subtree_check,fsid=0 127.0.0.1:/run/disk
rpc.mountd
rpc.nfsd 16
echo Y >/proc/fs/nfsd/v4_end_grace

# A client would forget within a minute, and so let a slow test pass.
options=addr=127.0.0.1,nosharecache,actimeo=3600
for client in here there; do
    mount -i -t nfs -o $options,vers=3,nolock,proto=tcp,mountproto=tcp 127.0.0.1:/run/disk /run/$client/3
    mount -i -t nfs -o $options,vers=4.2,clientaddr=127.0.0.1 127.0.0.1:/ /run/$client/4
done

set +e
bash "$JOB" >"$JOB.out" 2>&1
echo $? >"$JOB.status"
