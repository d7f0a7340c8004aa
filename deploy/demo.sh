#!/usr/bin/env bash
# Builds Wharf, sends a file through two daemons and verifies it, measures latency and message
# rate, and changes a class's DSCP live. It leaves no process or file behind.
#
#   deploy/demo.sh [FILE]          over TCP on loopback; by default the file is wharfd itself
#   deploy/demo.sh --rdma [FILE]   over RC between two Soft-RoCE guests, with the DSCP captured
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
# shellcheck source=deploy/demo/steps.sh
source "$root/deploy/demo/steps.sh"

demo_on_loopback() {
  # Addresses of its own keep the demo clear of a running wharfd, and of another demo.
  local network=127.$((RANDOM % 254 + 1)).$((RANDOM % 256)) port=17420
  local receiver=$network.2:$port
  heading "Start two daemons on loopback"
  start_node "$scratch/receiver" "$receiver" tcp "$scratch/credentials"
  start_receiving "$scratch"
  start_node "$scratch/sender" "$network.1:$port" tcp "$scratch/credentials"
  show wharfctl status

  send_file "$receiver" "$file" "$scratch/received"
  measure "$receiver" 20000 2000000

  heading "Measure the same within one node, where messages bypass the daemon"
  start_listener "$scratch/local.log" wharf-perf serve local
  show wharf-perf latency local --size 8
  show wharf-perf rate local --size 8

  change_policy
  WHARF_RUNTIME_DIR=$scratch/receiver/run change_policy >/dev/null
  check_new_policy "$receiver"
}

demo_in_guests() {
  local job=$root/deploy/demo/guest_job.sh dscp from packets
  heading "Boot two Soft-RoCE guests. They are emulated, so their timings say nothing about a NIC"
  cp -- "$file" "$scratch/file"
  "$root/tests/guest/softroce.sh" --out "$scratch" --prefix "$scratch/prefix" \
    --timeout $((300 + $(stat -c %s "$scratch/file") / 1000000)) "$job" "$job"

  heading "RoCE packets captured on the link"
  for dscp in 37 46; do
    for from in 192.0.2.1 192.0.2.2; do
      packets=$(count_roce "$scratch/link.pcap" "src $from and ip[1] >> 2 = $dscp")
      echo "DSCP $dscp from $from: $packets packets"
      ((packets > 0)) || fail "no packet from $from has DSCP $dscp"
    done
  done
}

demo=demo_on_loopback
if [[ ${1:-} == --rdma ]]; then
  demo=demo_in_guests
  shift
fi
if (($# > 1)) || [[ ${1:-} == -* ]]; then
  echo "usage: deploy/demo.sh [--rdma] [FILE]" >&2
  exit 2
fi
(($# == 0)) || [[ -f $1 && -r $1 ]] || fail "$1 is not a readable file"

# Not under $TMPDIR, which may be too long for a socket's path.
scratch=$(mktemp -d /tmp/wharf-demo.XXXXXX)
trap 'stop_started; rm -rf "$scratch"' EXIT
file=${1:-$scratch/prefix/bin/wharfd}

heading "Build"
"$root/deploy/install.sh" --prefix "$scratch/prefix"
PATH=$scratch/prefix/bin:$PATH
wharfctl credentials create "$scratch/credentials" >/dev/null

$demo
heading "Done"
