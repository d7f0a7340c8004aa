#!/usr/bin/env bash
# Real data crosses an RC QP intact, by RDMA read, with its class's DSCP on every packet, also
# while that changes.
#
#   tests/guest/transfer_test.sh PREFIX
set -euo pipefail

here=$(dirname "$0")
prefix=${1:?usage: transfer_test.sh PREFIX}
# shellcheck source=deploy/demo/node.sh
source "$here/../../deploy/demo/node.sh"

readonly file_bytes=32000000
readonly rc_read_request='udp[8] = 12'
readonly rc_read_response='udp[8] >= 13 and udp[8] <= 16'

out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
"$prefix/bin/wharfctl" credentials create "$out/credentials" >/dev/null
# head ends the pipe before cat has finished.
head -c "$file_bytes" <(cat "$(g++ -print-prog-name=cc1plus)" "$prefix"/bin/*) >"$out/file"
(($(stat -c %s "$out/file") == file_bytes)) || fail "found too little data to send"

"$here/softroce.sh" --out "$out" --prefix "$prefix" "$here/transfer_job.sh" "$here/transfer_job.sh"

cmp "$out/file" "$out/received" || fail "the file arrived damaged"
cmp "$out/streamed" "$out/streamed.received" || fail "the change of DSCP damaged the stream"
others=$(count_roce "$out/link.pcap" "ip[1] >> 2 != 37 and ip[1] >> 2 != 46")
((others == 0)) || fail "$others packets carry neither of the class's marks"
for dscp in 37 46; do
  requests=$(count_roce "$out/link.pcap" "src 192.0.2.2 and ip[1] >> 2 = $dscp and $rc_read_request")
  responses=$(count_roce "$out/link.pcap" "src 192.0.2.1 and ip[1] >> 2 = $dscp and $rc_read_response")
  echo "with DSCP $dscp: $requests RDMA reads, and $responses packets that answer them"
  ((requests > 0 && responses > 0)) || fail "RDMA reads did not carry DSCP $dscp both ways"
done
last_marks=$(tcpdump -nv -r - "udp dst port 4791" <"$out/link.pcap" 2>/dev/null |
  grep -o 'tos 0x[0-9a-f]*' | tail -n 1000 | sort -u)
[[ $last_marks == "tos 0xb8" ]] || fail "the old mark outlived the change: $last_marks"
