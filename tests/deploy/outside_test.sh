#!/usr/bin/env bash
# Outside the checkout, the C example builds with pkg-config, with CMake and from another Bazel
# workspace that names Wharf by a git URL; and each of the three runs.
#
#   tests/deploy/outside_test.sh PREFIX
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
prefix=$(realpath "${1:?usage: outside_test.sh PREFIX}")
# shellcheck source=deploy/demo/node.sh
source "$root/deploy/demo/node.sh"

work=$(mktemp -d)
trap 'stop_started; rm -rf "$work"' EXIT
mkdir "$work/app"
cd "$work/app"
cp "$prefix/share/wharf/examples/echo.c" .

export WHARF_RUNTIME_DIR=$work/run
echo >"$work/empty.toml"
start "$work/wharfd.log" "$prefix/bin/wharfd" --config "$work/empty.toml"
await "${started[-1]}" "$work/wharfd.log" "$prefix/bin/wharfctl" status

# check_echo NAME PROGRAM
check_echo() {
  start_listener "$work/$1.log" "$2" serve "$1"
  [[ $("$2" call "$1" "built with $1") == "built with $1" ]] || fail "no echo with $1"
  echo "$1: built and ran"
}

quietly() {
  "$@" &>"$work/build.log" || fail "$* failed: $(<"$work/build.log")"
}

export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
read -ra flags < <(pkg-config --cflags --libs wharf)
cc echo.c "${flags[@]}" -o echo
check_echo pkg-config ./echo

read -r _ version < <("$prefix/bin/wharfd" --version)
pkg-config --exact-version "$version" wharf wharf-control || fail "a .pc file has another version"
cat >CMakeLists.txt <<CMAKE
cmake_minimum_required(VERSION 3.16)
project(echo C)
find_package(Wharf $version REQUIRED)
add_executable(echo echo.c)
target_link_libraries(echo Wharf::wharf)
CMAKE
quietly cmake -B "$work/cmake" -D "CMAKE_PREFIX_PATH=$prefix"
quietly cmake --build "$work/cmake"
check_echo cmake "$work/cmake/echo"

# The files as they are now, committed or not.
git init --quiet --bare "$work/wharf.git"
snapshot=(git -C "$root" --git-dir "$work/wharf.git" --work-tree "$root"
  -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false)
"${snapshot[@]}" add --all
"${snapshot[@]}" commit --quiet --message snapshot
cp "$root/.bazeliskrc" .
grep '^startup' "$root/.bazelrc" >.bazelrc
cat >WORKSPACE <<WORKSPACE
load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")
git_repository(
    name = "wharf",
    remote = "file://$work/wharf.git",
    commit = "$("${snapshot[@]}" rev-parse HEAD)",
)
load("@wharf//deploy/bazel:repositories.bzl", "wharf_repositories")
wharf_repositories()
WORKSPACE
echo 'cc_binary(name = "echo", srcs = ["echo.c"], deps = ["@wharf//client:wharf"])' >BUILD
rm echo
quietly bazel --batch --output_base "$work/bazel" build //:echo
check_echo bazel bazel-bin/echo
chmod -R u+w "$work/bazel"
