#!/usr/bin/env bash
# Builds Wharf's Debian packages and puts them in DIR.
#
#   deploy/package.sh DIR [PREFIX]
#
# PREFIX is a tree from deploy/install.sh to package, in place of a new build. The packages'
# maintainer is whoever builds them: $DEBFULLNAME and $DEBEMAIL, else this user at this host.
set -euo pipefail

if (($# < 1 || $# > 2)) || [[ -z $1 || $1 == -* ]]; then
  echo "usage: deploy/package.sh DIR [PREFIX]" >&2
  exit 2
fi
here=$(realpath "$(dirname "$0")")
mkdir -p -- "$1"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$here/setup.sh" package
TREE=$(realpath -- "${2:-$work/tree}")
export TREE
(($# == 2)) || "$here/install.sh" --prefix "$TREE" >&2

read -r _ version < <("$TREE/bin/wharfd" --version)
maintainer="${DEBFULLNAME:-$(id -un)} <${DEBEMAIL:-$(id -un)@$(uname -n)}>"
mkdir "$work/source"
cp -r "$here/debian" "$work/source"
control=$(<"$here/debian/control")
echo "${control/@MAINTAINER@/"$maintainer"}" >"$work/source/debian/control"
cat >"$work/source/debian/changelog" <<CHANGELOG
wharf ($version) unstable; urgency=medium

  * Built by deploy/package.sh.

 -- $maintainer  $(date --rfc-email ${SOURCE_DATE_EPOCH:+--date "@$SOURCE_DATE_EPOCH"})
CHANGELOG

if ! (cd "$work/source" && DEB_RULES_REQUIRES_ROOT=no debian/rules binary) &>"$work/log"; then
  cat "$work/log" >&2
  exit 1
fi
cp "$work"/*.deb -t "$1"
for package in "$work"/*.deb; do echo "$1/${package##*/}"; done
