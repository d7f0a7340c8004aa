#!/usr/bin/env bash
# With 16 processes on each of two nodes, all talking to all in two classes, a node has two QPs.
# Before that, the same guests run new_mac_job.sh.
#
#   tests/guest/mesh_test.sh PREFIX
set -euo pipefail

here=$(dirname "$0")
prefix=$(realpath "${1:?usage: mesh_test.sh PREFIX}")

out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
"$prefix/bin/wharfctl" credentials create "$out/credentials" >/dev/null
# Built as an application would be, from the installed tree alone.
read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs wharf)
g++ -std=c++20 -O1 "$here/../e2e/tools/mesh_peer.cc" "${flags[@]}" \
  -o "$out/mesh_peer"

"$here/softroce.sh" --out "$out" --prefix "$prefix" "$here/mesh_job.sh" "$here/mesh_job.sh"
