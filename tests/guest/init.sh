#!/bin/busybox sh
# shellcheck shell=dash
# The initramfs's /init: mounts the host's files under a throw-away overlay and starts boot.sh.
# GUEST and GUEST_INIT come from the kernel's command line.
set -eu

/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
while read -r module; do
  insmod "/modules/$module"
done </load-order

mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 host /lower
mount -t tmpfs scratch /scratch
mkdir /scratch/upper /scratch/work
mount -t overlay -o lowerdir=/lower,upperdir=/scratch/upper,workdir=/scratch/work root /new

# Uncached, so that the guests see each other's writes.
mkdir -p /new/out
mount -t 9p -o trans=virtio,msize=512000 out /new/out

mkdir /dev/shm
mount -t tmpfs shm /dev/shm
mount -t tmpfs run /new/run
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
for directory in proc sys dev; do
  mount --move "/$directory" "/new/$directory"
done

boot=/out/.softroce/$GUEST.boot
if [ "$GUEST_INIT" = plain ]; then
  exec switch_root /new /bin/bash "$boot"
fi
mkdir -p /new/run/systemd/system
cat >/new/run/systemd/system/job.service <<UNIT
[Unit]
DefaultDependencies=no
[Service]
ExecStart=/bin/bash $boot
UNIT
exec switch_root /new /lib/systemd/systemd --unit=job.service
