#!/bin/bash
# boot.sh FOLDER PARTS PROGRAMS: runs as process 1 of new namespaces, and becomes systemd on an overlay of /.
set -euo pipefail
folder=$1 parts=$2 programs=$3 root=$1/root

read -r outer_pid _ < /proc/self/stat  # /proc is still the outer one
ip link set lo up
hostname testhost
echo "$outer_pid" > "$folder/pid"

mount -t tmpfs tmpfs "$folder/layer"
mkdir "$folder"/layer/{upper,work}
mount -t overlay overlay -o "lowerdir=/,upperdir=$folder/layer/upper,workdir=$folder/layer/work" "$root"
tar -C "$programs/debian" -c . | tar -C "$root" -x --keep-directory-symlink
rm -f "$root"/usr/local/bin/{docker,kubectl} "$root/etc/fstab"
mkdir -p "$root/usr/local/lib/docker/cli-plugins"
ln -sf "$programs/conda/bin/docker-compose" "$root/usr/local/lib/docker/cli-plugins/"
ln -s "$programs/conda/bin/kubectl" "$root/usr/local/bin/"

for each in tmp run dev; do mount -t tmpfs -o mode=1777 tmpfs "$root/$each"; done
chmod 755 "$root"/{run,dev}
mkdir -p "$root/data" "$root/parts" "$root$parts" "$root"/dev/{pts,shm}
mount --bind "$folder/data" "$root/data"
# Also at /parts, since the way to the real folder may be closed to other users.
for place in "$parts" /parts; do mount --bind -o ro "$parts" "$root$place"; done
mount -t proc proc "$root/proc"
mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
mount --bind /proc/sys/net "$root/proc/sys/net"  # this namespace's own
mount -t sysfs -o ro sysfs "$root/sys"
mount -t cgroup2 cgroup2 "$root/sys/fs/cgroup"
for node in null zero full random urandom tty; do
    touch "$root/dev/$node"
    mount --bind "/dev/$node" "$root/dev/$node"
done
mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
ln -s pts/ptmx "$root/dev/ptmx"

# Nothing starts but the journal, D-Bus and sshd.
units=$root/etc/systemd/system
rm -rf "${units:?}"/* "$root"/lib/systemd/system/*.wants "$root/lib/systemd/system-generators"
for target in sysinit basic; do printf '[Unit]\n' > "$units/$target.target"; done
printf '[Unit]\nWants=systemd-journald.service dbus.socket sshd.service\n' > "$units/testhost.target"
ln -s /dev/null "$units/systemd-journald-audit.socket"
printf '[Journal]\nReadKMsg=no\nAudit=\n' > "$root/etc/systemd/journald.conf"
install -m 600 "$folder/host" "$root/etc/ssh/"
install -m 644 "$folder/user.pub" "$root/etc/ssh/"
printf 'HostKey /etc/ssh/host\nAuthorizedKeysFile /etc/ssh/user.pub\nUsePAM yes\n' > "$root/etc/ssh/sshd_config"
printf '[Service]\nRuntimeDirectory=sshd\nKillMode=process\nExecStart=/usr/sbin/sshd -D\n' > "$units/sshd.service"
: > "$root/root/.bashrc"
: > "$root/root/.profile"
rm -rf "$root"/root/{.kube,.docker,.local/state/orchestrator}  # the machine's own must not reach the tests

mkdir "$root/.old"
cd "$root"
pivot_root . .old
umount -l /.old
exec env -i container=other /lib/systemd/systemd --system --unit=testhost.target
