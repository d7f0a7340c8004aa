#!/usr/bin/env bash
# Installs the Debian packages that are missing. Nothing else in Wharf's scripts uses sudo.
#
#   deploy/setup.sh [build] [test] [guest] [lint] [model] [package] [deploy]     (default: build)
set -euo pipefail

declare -A groups=(
  [build]="bazel-bootstrap g++ patchelf pkgconf protobuf-compiler protobuf-compiler-grpc
    ibverbs-providers libabsl-dev libcli11-dev libfabric-dev libgrpc++-dev libibverbs-dev
    libnl-route-3-dev libprotobuf-dev libspdlog-dev libssl-dev libsystemd-dev libtomlplusplus-dev
    libbenchmark-dev libgmock-dev libgtest-dev prometheus-cpp-dev"
  [test]="iproute2 jq libfabric-bin libopenmpi-dev libxml2-utils netpipe-openmpi procps
    python3-grpcio python3-protobuf"
  [guest]="busybox-static cpio ibverbs-providers ibverbs-utils iproute2 jq kmod libfabric-bin
    qemu-system-x86 rdma-core tcpdump xz-utils"
  [lint]="clang-format-19 clang-tidy-22 git jq libucx-dev shellcheck"
  [model]="spin"
  [package]="debhelper patchelf"
  [deploy]="cmake curl git iproute2 jq make man-db openssl systemd tmux"
)

wanted=()
for group in "${@:-build}"; do
  if [[ ! -v groups[$group] ]]; then
    echo "setup.sh: unknown group '$group'; choose from: ${!groups[*]}" >&2
    exit 2
  fi
  read -ra packages <<<"${groups[$group]//$'\n'/ }"
  wanted+=("${packages[@]}")
done

missing=()
for package in $(printf '%s\n' "${wanted[@]}" | sort -u); do
  state=$(dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null) || true
  grep -qx installed <<<"$state" || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")

echo "Installing ${missing[*]}" >&2
if ! { "${as_root[@]}" apt-get -qq update &&
  "${as_root[@]}" apt-get -qq install --no-install-recommends "${missing[@]}"; } >&2; then
  echo "setup.sh: could not install these Debian 12 packages; install them and try again:" >&2
  echo "  ${missing[*]}" >&2
  exit 1
fi
