#!/usr/bin/env bash
# Runs the installed wharf-gpu-check with no GPU, and then on the double. That also takes device
# memory between two processes, which the contract suite does not.
set -euo pipefail

prefix=$TEST_TMPDIR/prefix
mkdir "$prefix"
cp -rL deploy/prefix/. tests/gpu/prefix/. --no-preserve=mode "$prefix"
chmod -R +x "$prefix"
unset XML_OUTPUT_FILE

output=$(WHARF_CUDA_LIBRARY=libabsent.so "$prefix/bin/wharf-gpu-check")
grep 'skipped: no CUDA driver: libabsent.so' <<<"$output"

output=$(WHARF_CUDA_LIBRARY=$PWD/tests/gpu/libfake_cuda.so TMPDIR=/tmp \
  "$prefix/bin/wharf-gpu-check" --quick --gtest_filter='GpuLookup.RegionsAreHits/*')
echo "$output"
[[ $(grep -c 'cuda memory by ipc, verified' <<<"$output") == 3 ]]
grep -q 'wharf-gpu-check: passed' <<<"$output"
