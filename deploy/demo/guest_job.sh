#!/usr/bin/env bash
# The job of both guests in `deploy/demo.sh --rdma`: guest 1 sends $OUT/file to guest 2.
set -euo pipefail

# shellcheck source=deploy/demo/steps.sh
source "$(dirname "$0")/steps.sh"

start_guest_node
if ((GUEST == 1)); then
  barrier listening
  send_file 192.0.2.2 "$OUT/file" "$OUT/received"
  measure 192.0.2.2 300 50000
  barrier measured
  change_policy
  barrier changed
  check_new_policy 192.0.2.2
else
  start_receiving "$OUT"
  barrier listening
  barrier measured
  change_policy >/dev/null
  barrier changed
fi
barrier finished
