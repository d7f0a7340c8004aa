#!/usr/bin/env bash
# In two guests booted with systemd: installs the packages, and runs the stock unit through an
# operator's day. Booting systemd under emulation is slow, so tests/run.sh leaves this out.
#
#   tests/guest/systemd.sh [PREFIX]     (default: a new build)
set -euo pipefail

here=$(dirname "$0")
"$here/../../deploy/setup.sh" deploy
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
chmod 755 "$out"
DEB_BUILD_OPTIONS=noautodbgsym DPKG_DEB_COMPRESSOR_TYPE=none \
  "$here/../../deploy/package.sh" "$out/packages" "$@" >/dev/null
head -c 4000000 /dev/urandom >"$out/file"
"$here/softroce.sh" --systemd --timeout 900 --out "$out" "$here/systemd_job.sh" \
  "$here/systemd_job.sh"
