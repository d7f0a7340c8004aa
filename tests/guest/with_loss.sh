#!/usr/bin/env bash
# In a lone guest: runs COMMAND with PERCENT of the RoCE packets lost between its daemons.
#
#   with_loss.sh PERCENT COMMAND...
#
# Soft-RoCE delivers a device's packets to itself past any queueing discipline. So this puts a second
# device on the other end of eth0, and makes each address the source of the route to the other.
set -euo pipefail

[[ ${GUESTS:-} == 1 ]] || { echo "with_loss.sh: this is for a lone guest of softroce.sh" >&2 && exit 2; }

ip link set unused mtu 4200
ip address add 192.0.2.2/24 dev unused
rdma link add rxe1 type rxe netdev unused
ip route replace local 192.0.2.1 dev eth0 table local src 192.0.2.2
ip route replace local 192.0.2.2 dev unused table local src 192.0.2.1
for ends in eth0:192.0.2.2:unused unused:192.0.2.1:eth0; do
  IFS=: read -r device far_address far_device <<<"$ends"
  echo 1 >"/proc/sys/net/ipv4/conf/$device/accept_local"
  ip neighbour replace "$far_address" dev "$device" lladdr "$(<"/sys/class/net/$far_device/address")"
  tc qdisc add dev "$device" root netem loss "$1%"
done

"${@:2}"

read -r sent lost < <(tc -s -json qdisc show | jq -r 'map(select(.kind == "netem"))
  | "\(map(.packets) | add) \(map(.drops) | add)"')
echo "$sent packets crossed the link, and $lost were lost"
((sent > 100 && ($1 == 0 || lost > 0)))
