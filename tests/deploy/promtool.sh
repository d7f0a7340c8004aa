#!/usr/bin/env bash
# Prints the path of a promtool. Debian's package is only unpacked: installed, it starts a server.
set -euo pipefail

if command -v promtool; then exit; fi
cache=${XDG_CACHE_HOME:-$HOME/.cache}/wharf/promtool
if [[ ! -x $cache/promtool ]]; then
  mkdir -p "$cache"
  work=$(mktemp -d -p "$cache")
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  apt-get -qq -o APT::Sandbox::User="$(id -un)" download prometheus >&2
  dpkg --extract ./*.deb .
  mv usr/bin/promtool "$cache"
fi
echo "$cache/promtool"
