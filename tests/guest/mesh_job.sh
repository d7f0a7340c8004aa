#!/usr/bin/env bash
# The job of both guests in mesh_test.sh.
set -euo pipefail

# shellcheck source=deploy/demo/node.sh
source "$(dirname "$0")/../../deploy/demo/node.sh"

readonly ranks=({1..16})
readonly everyone=("${ranks[@]/#/192.0.2.1:7420/rank}" "${ranks[@]/#/192.0.2.2:7420/rank}")

# Waits until each process has printed a line that starts with $1.
await_all() {
  for rank in "${ranks[@]}"; do
    await "${pids[rank]}" "/run/rank$rank.log" grep -q "^$1" "/run/rank$rank.log"
  done
}

bash "$(dirname "$0")/new_mac_job.sh"

start_guest_node
# The daemon shares one emulated CPU with all that follows, and its handshakes have a deadline.
renice --priority 19 $$ >/dev/null
cp "$OUT/mesh_peer" /run
pids=()
for rank in "${ranks[@]}"; do
  start "/run/rank$rank.log" /run/mesh_peer "rank$rank" "${everyone[@]}"
  pids[rank]=${started[-1]}
done
await_all "listening on"
barrier listening

kill -USR1 "${pids[@]}"
await_all "heard from all"
barrier heard

rdma resource show qp
qps=$(rdma --json resource show qp | jq 'map(select(.type == "RC")) | length')
((qps == 2)) || fail "found $qps RC QPs, not one for each of two classes"
barrier counted
