#!/usr/bin/env bash
# Runs the contract suite on the software NIC, which fails a daemon that leaks. By default it covers
# each transport, DCI policy and TTL once; with --all, every combination.
#
#   bazel run //tests/contract:matrix_test -- --all
set -euo pipefail

suite=$1
readonly ttls=(0 50ms inf)
# The NIC, the transport, the DCI policy, and the share of packets to lose.
readonly beds=(
  "mlx5 dc dcs 0"
  "mlx5 dc dcs_quota 0"
  "mlx5 dc dcs_hybrid 0"
  "mlx5 dc rand 0"
  "mlx5 dc hw_dcs 0"
  "roce ud dcs 0.05"
  "efa srd dcs 0"
)

failed=0
for index in "${!beds[@]}"; do
  read -r nic transport policy loss <<<"${beds[index]}"
  chosen=("${ttls[index % ${#ttls[@]}]}")
  [[ ${2:-} != --all ]] || chosen=("${ttls[@]}")
  for ttl in "${chosen[@]}"; do
    echo "--- $transport, dci.policy $policy, ah_cache.ttl $ttl, loss $loss"
    WHARF_TEST_SOFTNIC=$nic WHARF_TEST_TRANSPORT=$transport WHARF_SOFTNIC_LOSS=$loss \
      WHARF_TEST_POLICY="[policy]"$'\n'"ah_cache.ttl = '$ttl'"$'\n'"dci.policy = '$policy'" \
      env -u XML_OUTPUT_FILE "$suite" --gtest_brief=1 || failed=1
  done
done
exit "$failed"
