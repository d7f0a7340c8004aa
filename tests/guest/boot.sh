#!/usr/bin/env bash
# Runs in a guest: sets up eth0 and rxe0, runs the job $1, records its status and powers off.
# softroce.sh sets GUEST, GUESTS and OUT.
set -euo pipefail

trap 'echo "$?" >"$OUT/$GUEST.status"; sync; busybox poweroff -f' EXIT
exec >"$OUT/$GUEST.log" 2>&1 </dev/null

hostname "guest$GUEST"
ip link set lo up
if ((GUESTS == 1)); then
  ip link add eth0 type veth peer name unused
  ip link set unused up
fi
ip link set eth0 mtu 4200 up
ip address add "192.0.2.$GUEST/24" dev eth0
rdma link add rxe0 type rxe netdev eth0
chmod a+rw /dev/infiniband/*

barrier booted
bash "$1"
