#!/usr/bin/env bash
# Runs the unit tests that need an RDMA device in a Soft-RoCE guest, within the locked-memory limit
# that an ordinary user has. None may be skipped there.
set -euo pipefail
cd "$(dirname "$0")/../.."

out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

bazel build //tests/daemon/peers:peer_service_test //tests/transport/verbs:verbs_test
cp bazel-bin/tests/{daemon/peers/peer_service_test,transport/verbs/verbs_test} "$out"

cat >"$out/job.sh" <<'JOB'
set -eu
limited=(prlimit --memlock=$((8 << 20)) setpriv --bounding-set=-ipc_lock)
"${limited[@]}" "$OUT/verbs_test"
"${limited[@]}" "$OUT/peer_service_test" --gtest_filter='RcHandshakeTest.*'
JOB

tests/guest/softroce.sh --out "$out" "$out/job.sh"
if grep -q SKIPPED "$out/1.log"; then
  echo "rc_lane_test.sh: a test was skipped" >&2
  exit 1
fi
