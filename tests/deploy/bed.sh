# shellcheck shell=bash
# Source this, with the script's arguments, for two nodes a and b on the loopback interface of a
# network namespace. The script runs in a scratch folder, with the programs of its PREFIX.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
prefix=$(realpath "${1:?usage: ${0##*/} PREFIX}")
if [[ ! -v WHARF_IN_NAMESPACE ]]; then
  WHARF_IN_NAMESPACE=1 exec unshare --map-root-user --net "$0" "$prefix"
fi
PATH=$prefix/bin:$PATH:/usr/sbin:/sbin
ip link set lo up
# shellcheck source=deploy/demo/node.sh
source "$root/deploy/demo/node.sh"

work=$(mktemp -d)
trap 'stop_started; rm -rf "$work"' EXIT
cd "$work" || exit

export a=127.0.0.1:7420 b=127.0.0.1:7430

# on NODE COMMAND...
on() { WHARF_RUNTIME_DIR=$work/$1/run "${@:2}"; }

# start_pair CREDENTIALS_OF_A CREDENTIALS_OF_B [MORE_OF_NODE_A]: leaves a as the one in use.
start_pair() {
  start_node "$work/b" "$b" tcp "$2"
  start_node "$work/a" "$a" tcp "$1" "${3:-}"
}

eventually() { await $$ "$work/a/wharfd.log" "$@"; }
