#!/usr/bin/env bash
# Real data crosses an RC QP intact, by RDMA read, with its class's DSCP on every packet.
#
#   tests/guest/transfer_test.sh PREFIX
set -euo pipefail

here=$(dirname "$0")
prefix=${1:?usage: transfer_test.sh PREFIX}
# shellcheck source=deploy/demo/node.sh
source "$here/../../deploy/demo/node.sh"

readonly file_bytes=32000000
readonly rc_read_request='udp[8] = 12'

out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
"$prefix/bin/wharfctl" credentials create "$out/credentials" >/dev/null
# head ends the pipe before cat has finished.
head -c "$file_bytes" <(cat "$(g++ -print-prog-name=cc1plus)" "$prefix"/bin/*) >"$out/file"
(($(stat -c %s "$out/file") == file_bytes)) || fail "found too little data to send"

"$here/softroce.sh" --out "$out" --prefix "$prefix" "$here/transfer_job.sh" "$here/transfer_job.sh"

cmp "$out/file" "$out/received" || fail "the file arrived damaged"
for from in 192.0.2.1 192.0.2.2; do
  marked=$(count_roce "$out/link.pcap" "src $from and ip[1] >> 2 = 37")
  others=$(count_roce "$out/link.pcap" "src $from and ip[1] >> 2 != 37")
  echo "from $from: $marked RoCE packets with DSCP 37, $others without"
  ((marked > 0 && others == 0)) || fail "not all packets from $from carry the class's DSCP"
done
(($(count_roce "$out/link.pcap" "src 192.0.2.2 and $rc_read_request") > 0)) ||
  fail "the receiver sent no RDMA read"
