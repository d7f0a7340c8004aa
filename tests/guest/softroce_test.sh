#!/usr/bin/env bash
# Tests the bed itself: RC traffic crosses the captured link, and a failed job fails the run.
set -euo pipefail

here=$(dirname "$0")
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

cat >"$out/job.sh" <<'JOB'
set -eu
pingpong=(ibv_rc_pingpong --ib-dev rxe0 --gid-idx 1 --iters 20 --events)
if ((GUEST == 1)); then
  "${pingpong[@]}" &
  until ss --listening --tcp --numeric | grep -q :18515; do sleep 0.1; done
  barrier listening
  wait $!
  barrier finished
  exit 7
fi
barrier listening
"${pingpong[@]}" 192.0.2.1
barrier finished
barrier never || exit 8
JOB

fail() {
  cat "$out/output"
  echo "softroce_test.sh: $1" >&2
  exit 1
}

if "$here/softroce.sh" --out "$out" --timeout 120 "$out/job.sh" "$out/job.sh" &>"$out/output"; then
  fail "failed jobs did not fail the run"
fi
[[ $(<"$out/1.status") == 7 ]] || fail "guest 1 did not finish the ping-pong"
[[ $(<"$out/2.status") == 8 ]] || fail "guest 2 was not released from its barrier"
packets=$(tcpdump -n -r - udp port 4791 <"$out/link.pcap" 2>/dev/null | wc -l)
((packets >= 40)) || fail "captured $packets RoCE packets of 40 messages"
