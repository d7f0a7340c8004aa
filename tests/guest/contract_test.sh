#!/usr/bin/env bash
# Runs the contract suite over Soft-RoCE: the test and both daemons in one guest. By default all of
# it runs over RC, and two of its tests over UD with 5% loss. With --ud, all of it runs over
# UD instead, losing PERCENT of the packets.
#
#   tests/guest/contract_test.sh PREFIX [--ud PERCENT] [GOOGLETEST_FLAG...]
set -euo pipefail

prefix=$(realpath -e "$1")
cd "$(dirname "$0")/../.."
bazel build //tests/contract:contract_test
suite=$(bazel info bazel-bin)/tests/contract/contract_test

job=$(mktemp)
trap 'rm -f "$job"' EXIT
run() { printf '%q ' "$@" && echo; }
{
  run set -e
  if [[ ${2:-} == --ud ]]; then
    run tests/guest/with_loss.sh "$3" env WHARF_TEST_TRANSPORT=ud "$suite" "${@:4}"
  else
    run "$suite" "${@:2}"
    run tests/guest/with_loss.sh 5 env WHARF_TEST_TRANSPORT=ud "$suite" --gtest_filter='*Sizes*:*AGetOfEvery*'
  fi
} >"$job"
tests/guest/softroce.sh --timeout 480 --env "WHARF_TEST_PREFIX=$prefix" \
  --env WHARF_TEST_RDMA_HOST=192.0.2.1 "$job"
