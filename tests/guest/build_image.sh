#!/usr/bin/env bash
# Prints the folder with the guests' vmlinuz and initrd, after building them if this version of
# the scripts has not yet. The kernel package is only unpacked, so this needs no privileges.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

# The generic flavour: Debian's cloud kernel has no rdma_rxe.
kernel_metapackage=linux-image-6.12-amd64
modules=(9p 9pnet_virtio overlay virtio_net crc32_generic rdma_rxe rdma_ucm veth sch_netem sch_tbf
  autofs4)

here=$(realpath "$(dirname "$0")")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/wharf/guest
image=$cache/$(cat "$here/build_image.sh" "$here/init.sh" | sha256sum | cut -c 1-16)

build() {
  local package version module name
  package=$(apt-cache depends "$kernel_metapackage" | awk '/Depends/ && !seen++ {print $2}') || true
  if [[ -z $package ]] || ! apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package"; then
    echo "build_image.sh: cannot download $kernel_metapackage; run 'sudo apt-get update'" >&2
    exit 1
  fi
  version=${package#linux-image-}
  dpkg --extract ./*.deb kernel
  depmod --basedir kernel "$version"

  mkdir -p image root/{bin,modules,proc,sys,dev,lower,scratch,new}
  cp /bin/busybox root/bin/
  install "$here/init.sh" root/init
  modprobe --dirname "$PWD/kernel" --set-version "$version" --show-depends --all "${modules[@]}" |
    awk '$1 == "insmod" && !seen[$2]++ {print $2}' |
    while read -r module; do
      name=$(basename "$module" .xz)
      xz --decompress --stdout "$module" >"root/modules/$name"
      echo "$name"
    done >root/load-order

  cp "kernel/boot/vmlinuz-$version" image/vmlinuz
  (cd root && find . | cpio --create --format newc --owner 0:0 --quiet) >image/initrd
  mv image "$image"
}

mkdir -p "$cache"
exec {lock}>"$cache/lock"
flock "$lock"
if [[ ! -d $image ]]; then
  echo "Building the guest image in $image" >&2
  work=$(mktemp -d -p "$cache")
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  build >&2
fi
echo "$image"
