#!/usr/bin/env bash
# The job of both guests in transfer_test.sh: guest 1 sends, guest 2 receives.
set -euo pipefail

# shellcheck source=deploy/demo/node.sh
source "$(dirname "$0")/../../deploy/demo/node.sh"

# The limits of a frame's put and of an inline message, and those in client/lib/thresholds.h.
readonly thresholds=(4096 16384 65536 262144)
declare -rA ping_pong_ports=([msg]=7500 [tagged]=7501)

verify() {
  wharf-perf "$1" 192.0.2.2/perf --class gold --verify --wait sleep --json "${@:2}" |
    grep -q '"transport": "rc".*"verified": true' || fail "wharf-perf $* failed"
}

# ping_pong ARGUMENT...: libfabric's own test, at all its sizes, on the installed provider.
ping_pong() {
  FI_PROVIDER=wharf FI_PROVIDER_PATH=$(dirname "$(command -v wharfd)")/../lib/libfabric \
    FI_WHARF_CLASS=gold fi_pingpong -e rdm -c -S all -I 1 "$@" | tail -n 1 | grep '^6m ' ||
    fail "fi_pingpong $* failed"
}

# Gives the class a new mark on this node while the last command started is transferring, and waits
# until both nodes have a lane with theirs.
remark() {
  wharfctl policy set qos.classes.gold.dscp=46
  local log=/run/guest$GUEST/wharfd.log
  await "${started[-1]}" "$log" grep -q 'rc lane to .*class gold.*DSCP 46' "$log"
  barrier remarked
}

# A rate limit makes the transfer last until the mark has changed.
send_through_change() {
  head -c 16000000 "$OUT/file" >"$OUT/streamed"
  wharfctl policy set qos.classes.gold.rate_limit=512kbit
  barrier streaming
  start /run/stream.log sh -c "exec wharf-cat send 192.0.2.2/stream --class gold <'$OUT/streamed'"
  barrier flowing
  remark
  wharfctl policy unset qos.classes.gold.rate_limit
  wait "${started[-1]}" || fail "$(</run/stream.log)"
}

receive_through_change() {
  start_listener /run/stream.log wharf-cat listen stream >"$OUT/streamed.received"
  barrier streaming
  await "${started[-1]}" /run/stream.log test -s "$OUT/streamed.received"
  barrier flowing
  remark
  wait "${started[-1]}" || fail "$(</run/stream.log)"
}

send() {
  barrier listening
  wharf-cat send 192.0.2.2/file --class gold <"$OUT/file"
  barrier counted

  verify latency --count 20
  verify rate --count 5000
  verify rate --count 100 --size 0
  verify connect --count 200
  for memory in heap region; do
    for threshold in "${thresholds[@]}"; do
      for size in $((threshold - 1)) "$threshold" $((threshold + 1)); do
        verify bandwidth --memory "$memory" --count 4 --size "$size"
      done
    done
    for test in put get; do
      for size in "${thresholds[0]}" $((thresholds[0] + 1)); do
        verify "$test" --memory "$memory" --count 3 --batch 5 --size "$size"
      done
    done
    verify atomic --memory "$memory" --count 100
  done

  for mode in "${!ping_pong_ports[@]}"; do
    barrier "$mode"
    ping_pong -m "$mode" -P "${ping_pong_ports[$mode]}" 192.0.2.2
  done
  send_through_change
}

listens() { [[ -n $(ss -Hlt sport "$1") ]]; }

receive() {
  start_listener /run/perf.log wharf-perf serve perf
  start_listener /run/cat.log wharf-cat listen file >"$OUT/received"
  barrier listening
  wait "${started[-1]}" || fail "$(</run/cat.log)"
  local pulled
  pulled=$(wharfctl stats --json | jq -e .bulk_bytes_read)
  echo "pulled $pulled bytes by RDMA read"
  ((pulled >= $(stat -c %s "$OUT/file"))) || fail "not all of the file went by RDMA read"
  barrier counted

  for mode in "${!ping_pong_ports[@]}"; do
    start /run/ping_pong.log ping_pong -m "$mode" -B "${ping_pong_ports[$mode]}"
    await "${started[-1]}" /run/ping_pong.log listens "${ping_pong_ports[$mode]}"
    barrier "$mode"
    wait "${started[-1]}" || fail "$(</run/ping_pong.log)"
  done
  receive_through_change
}

start_guest_node
if ((GUEST == 1)); then send; else receive; fi
barrier finished
