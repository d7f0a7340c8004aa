#!/usr/bin/env bash
# Runs the contract suite with device buffers, on the double of libcuda.
set -euo pipefail

export WHARF_TEST_GPU=1 WHARF_CUDA_LIBRARY=$PWD/tests/gpu/libfake_cuda.so
exec tests/contract/contract_test "$@"
