#!/usr/bin/env bash
# Runs bash scripts on real verbs (Soft-RoCE) without an RDMA NIC, one QEMU guest for each.
#
# Guest N is 192.0.2.N on eth0, with the device rxe0 on top (GID index 1). Its job starts as root
# in the current folder once all guests are up, and sees the host's files through a throw-away
# overlay. It gets $GUEST (N), $GUESTS, the command `barrier NAME`, and $OUT: a writable folder
# shared with the other guest and the host.
#
# The link between two guests is a pair of Unix sockets, and QEMU runs in an empty network
# namespace, so no packet can leave. The exit status is 0 when every job's is.
set -euo pipefail

usage() {
  cat >&2 <<'USAGE'
usage: tests/guest/softroce.sh [OPTION...] JOB_1 [JOB_2]
  --out DIR          keep $OUT here, with each job's N.log and the link's capture, link.pcap
  --prefix DIR       put this installation's programs on the jobs' PATH
  --env NAME=VALUE   set a variable for the jobs; may be repeated
  --timeout SECONDS  stop the guests after this long (default: 300)
  --systemd          make systemd the guests' PID 1
USAGE
  exit 2
}

# How long a guest may go on after the other has failed.
readonly grace_seconds=5
readonly kernel_options="console=ttyS0 quiet panic=-1 mitigations=off net.ifnames=0"

here=$(realpath "$(dirname "$0")")
out='' timeout_seconds=300 init=plain variables=()
guest_path=$here/bin:/usr/sbin:/usr/bin:/sbin:/bin
while [[ ${1:-} == --* ]]; do
  (($# >= 2)) || usage
  case $1 in
    --out) out=$(realpath -m "$2") ;;
    --prefix) guest_path=$(realpath -e "$2/bin"):$guest_path ;;
    --env) variables+=("$2") ;;
    --timeout) timeout_seconds=$2 ;;
    --systemd) init=systemd ;;
    *) usage ;;
  esac
  if [[ $1 == --systemd ]]; then shift; else shift 2; fi
done
(($# == 1 || $# == 2)) || usage
guests=$#
jobs=()
for job; do
  jobs+=("$(realpath -e "$job")")
done

"$here/../../deploy/setup.sh" guest
image=$("$here/build_image.sh")

temporary_out=false
if [[ -z $out ]]; then
  out=$(mktemp -d)
  temporary_out=true
fi
rm -rf "$out/.softroce" "$out"/[12].{log,status,console} "$out/link.pcap"
mkdir -p "$out/.softroce"

write_boot_script() {
  local guest=$1
  {
    printf 'cd %q; exec' "$PWD"
    printf ' %q' /usr/bin/env "PATH=$guest_path" HOME=/root OUT=/out "GUEST=$guest" \
      "GUESTS=$guests" "${variables[@]}" bash "$here/boot.sh" "${jobs[guest - 1]}"
  } >"$out/.softroce/$guest.boot"
}

# Becomes the guest's QEMU, which ends with this script even if that is killed. Paths are relative
# to $out, since QEMU splits options at commas and a socket's path holds only 107 bytes.
exec_guest() {
  local guest=$1 link=() sockets
  if ((guests == 2)); then
    sockets=local.type=unix,local.path=.softroce/$guest.sock
    sockets+=,remote.type=unix,remote.path=.softroce/$((3 - guest)).sock
    link=(-netdev "dgram,id=link,$sockets"
      -device "virtio-net-pci,netdev=link,mac=52:54:00:00:00:0$guest,host_mtu=4200,romfile=")
    ((guest == 2)) || link+=(-object "filter-dump,id=dump,netdev=link,file=link.pcap,maxlen=128")
  fi
  cd "$out"
  exec unshare --map-root-user --net setpriv --pdeathsig TERM \
    timeout --kill-after 5 "$timeout_seconds" \
    qemu-system-x86_64 -accel tcg,thread=multi -cpu max -smp $((3 - guests)) -m 3G \
    -nodefaults -no-reboot -display none -serial "file:$guest.console" \
    -kernel "$image/vmlinuz" -initrd "$image/initrd" \
    -append "$kernel_options GUEST=$guest GUEST_INIT=$init" \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    -virtfs local,path=.,mount_tag=out,security_model=none "${link[@]}" </dev/null
}

job_status() {
  cat "$out/$1.status" 2>/dev/null || echo "did not finish"
}

# The guests still running, by process id.
declare -A running=()

stop_guests() {
  ((${#running[@]} == 0)) || kill "${!running[@]}" 2>/dev/null || true
  wait
  running=()
}
trap stop_guests EXIT

for ((guest = 1; guest <= guests; guest++)); do
  write_boot_script "$guest"
  exec_guest "$guest" &
  running[$!]=$guest
done

deadline=
while ((${#running[@]} > 0)) && [[ -z $deadline || $SECONDS -lt $deadline ]]; do
  sleep 0.2
  for pid in "${!running[@]}"; do
    if ! kill -0 "$pid" 2>/dev/null; then
      [[ $(job_status "${running[$pid]}") == 0 ]] || deadline=$((SECONDS + grace_seconds))
      unset "running[$pid]"
    fi
  done
done
stop_guests

failed=false
for ((guest = 1; guest <= guests; guest++)); do
  [[ ! -f $out/$guest.log ]] || sed "s/^/[$guest] /" "$out/$guest.log"
  status=$(job_status "$guest")
  if [[ $status != 0 ]]; then
    echo "softroce.sh: guest $guest: status: $status; see $out/$guest.console" >&2
    failed=true
  fi
done
if $failed; then exit 1; fi
if $temporary_out; then rm -rf "$out"; fi
