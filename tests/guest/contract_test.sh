#!/usr/bin/env bash
# Runs the contract suite over Soft-RoCE RC: the test and both daemons in one guest.
#
#   tests/guest/contract_test.sh PREFIX [GOOGLETEST_FLAG...]
set -euo pipefail

prefix=$(realpath -e "$1")
cd "$(dirname "$0")/../.."
bazel build //tests/contract:contract_test
suite=$(bazel info bazel-bin)/tests/contract/contract_test

job=$(mktemp)
trap 'rm -f "$job"' EXIT
printf '%q ' "$suite" "${@:2}" >"$job"
tests/guest/softroce.sh --timeout 480 --env "WHARF_TEST_PREFIX=$prefix" \
  --env WHARF_TEST_RDMA_HOST=192.0.2.1 "$job"
