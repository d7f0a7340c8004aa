#!/usr/bin/env bash
# The packages hold the installed tree, depend on what they load, and have a sandboxed unit and
# documentation that matches the programs. tests/guest/systemd.sh installs and runs them.
#
#   tests/deploy/package_test.sh PREFIX
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
prefix=$(realpath "${1:?usage: package_test.sh PREFIX}")
# shellcheck source=deploy/demo/node.sh
source "$root/deploy/demo/node.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
DEB_BUILD_OPTIONS=noautodbgsym DPKG_DEB_COMPRESSOR_TYPE=none \
  "$root/deploy/package.sh" packages "$prefix" >/dev/null
for package in packages/*.deb; do dpkg --extract "$package" root; done
triplet=$(dpkg-architecture --query DEB_HOST_MULTIARCH)

list() { (cd "$1" && find . ! -type d); }
diff <(list "$prefix" | grep -v /CHANGELOG.md | sort) <(list root | grep -vE '^./etc/|/changelog.gz$' |
  sed -E "s|^./usr/|./|; s|/$triplet/|/|; s|\.1\.gz$|.1|" | sort) ||
  fail "the packages and install.sh give different files"

depends() { dpkg-deb --field packages/"$1"_*.deb Depends; }
for needed in ibverbs-providers libibverbs1 'libgrpc\+\+' libsystemd0 'libwharf0 \(= ' sysusers; do
  expect "wharf's Depends" "$(depends wharf)" "$needed"
done
thin=$(depends libwharf0 | sed 's/ ([^)]*)//g')
[[ $thin == "libc6, libgcc-s1, libstdc++6" ]] || fail "libwharf0 depends on $thin"
expect shlibs "$(dpkg-deb --info packages/libwharf0_*.deb shlibs)" '^libwharf 0 libwharf0'
expect conffiles "$(dpkg-deb --info packages/wharf_*.deb conffiles)" '^/etc/wharf/wharfd.toml$'
if readelf --dynamic root/usr/bin/* | grep -E 'RPATH|RUNPATH'; then fail "a search path is left"; fi

flags=$(PKG_CONFIG_PATH=root/usr/lib/$triplet/pkgconfig pkg-config --cflags --libs wharf | xargs)
[[ $flags == -lwharf ]] || fail "the packaged wharf.pc gives: $flags"
cat >CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.16)
project(echo C)
find_package(Wharf REQUIRED)
add_executable(echo root/usr/share/wharf/examples/echo.c)
target_link_libraries(echo Wharf::wharf)
CMAKE
cmake -B build -D "CMAKE_PREFIX_PATH=$work/root/usr" >/dev/null
cmake --build build >/dev/null

unit=root/lib/systemd/system/wharfd.service
# The threshold is ten times the rating.
systemd-analyze security --offline=true --threshold=30 "$unit" | tail -n 1
sed "s|=wharfd |=$prefix/bin/wharfd |" "$unit" >wharfd.service
complaints=$(systemd-analyze verify --man=no --recursive-errors=no ./wharfd.service 2>&1)
if grep wharfd.service <<<"$complaints"; then fail "systemd finds fault with the unit"; fi

for program in "$prefix"/bin/*; do
  page=$(LC_ALL=C man --warnings --local-file "root/usr/share/man/man1/${program##*/}.1.gz" 2>warnings)
  [[ ! -s warnings ]] || fail "$(<warnings)"
  for word in $("$program" --help | grep -oE '^  (--)?[a-z][a-z-]*'); do
    expect "the man page of $program" "$page" "$word"
  done
done

# completions WORD...: what Tab offers after the last.
completions() {
  local COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
  # shellcheck source=/dev/null
  source "root/usr/share/bash-completion/completions/$1"
  "_$1" "$1" "${*: -1}" "${*: -2:1}"
  echo "${COMPREPLY[*]}"
}
expect completion "$(completions wharfctl --json policy ro)" '^rollback$'
expect completion "$(completions wharfctl policy set --dr)" '^--dry-run$'
expect completion "$(completions wharf-perf rate --wait '')" '^spin sleep$'
expect completion "$(completions wharfd --config '')" '^$'
