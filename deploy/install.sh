#!/usr/bin/env bash
# Builds Wharf and copies it to DIR/{bin,lib,include,share}. The tree can be moved afterwards.
#
#   deploy/install.sh --prefix DIR [--gpu-check]
#
# --gpu-check adds bin/wharf-gpu-check, and the tests that it runs.
set -euo pipefail

trees=(deploy)
if [[ ${*: -1} == --gpu-check ]]; then
  trees+=(tests/gpu)
  set -- "${@:1:$#-1}"
fi
if [[ $# == 1 && $1 == --prefix=* ]]; then
  set -- --prefix "${1#--prefix=}"
fi
if [[ $# != 2 || $1 != --prefix || -z $2 ]]; then
  echo "usage: deploy/install.sh --prefix DIR [--gpu-check]" >&2
  exit 2
fi
mkdir -p -- "$2"
prefix=$(realpath -- "$2")
cd "$(dirname "$0")/.."

deploy/setup.sh build
for tree in "${trees[@]}"; do
  bazel build "//$tree:prefix"

  # The manifest, not the folder: Bazel leaves the outputs of earlier builds there.
  built=$(bazel info bazel-bin)/$tree
  while read -r mode path; do
    install -D --mode "$mode" "$built/prefix/$path" "$prefix/$path"
    if [[ $path == lib/*.so.* ]]; then
      ln -sf "${path##*/}" "$prefix/${path%.so.*}.so"
    fi
  done <"$built/prefix.manifest"
done
echo "Installed Wharf in $prefix"
