#!/usr/bin/env bash
# In both of two guests: guest 2 takes a new MAC while guest 1 streams to it, over RC and over UD.
# Guest 1 must invalidate its AH within a second of its kernel hearing of that, though the TTL is
# infinite, and the stream must arrive intact.
set -euo pipefail

# shellcheck source=deploy/demo/node.sh
source "$(dirname "$0")/../../deploy/demo/node.sh"

has_new_mac() { [[ $(ip neighbour show 192.0.2.2) == *"$mac"* ]]; }

is_linked() {
  wharf-cat send 192.0.2.2/nobody </dev/null || wharfctl lanes | grep -w up
}

stream() {
  {
    until [[ -e $directory/changed ]]; do head -c 100000 /dev/urandom && sleep 0.1; done
    head -c 500000 /dev/urandom
  } | tee "$OUT/$transport.sent" | wharf-cat send 192.0.2.2/stream
}

send() {
  barrier "$transport.listening"
  # In an emulator, a daemon's first handshake can miss its deadline.
  await "${started[-1]}" "$directory/wharfd.log" is_linked
  start "$directory/cat.log" stream
  await "${started[-1]}" "$directory/cat.log" has_new_mac
  sleep 1
  grep -q 'are stale (neighbour)' "$directory/wharfd.log" || fail "no AH was invalidated in 1 s"
  : >"$directory/changed"
  wait "${started[-1]}" || fail "$(<"$directory/cat.log")"
  wharfctl stats --json | jq -ce 'select(.ah_cache_invalidations_neighbour > 0)
    | {ah_cache_invalidations, ah_cache_misses, lanes_started}' || fail "the counter did not rise"
  cmp "$OUT/$transport.sent" "$OUT/$transport.received" || fail "the stream arrived damaged"
}

receive() {
  start_listener "$directory/cat.log" wharf-cat listen stream >"$OUT/$transport.received"
  barrier "$transport.listening"
  await "${started[-1]}" "$directory/cat.log" test -s "$OUT/$transport.received"
  ip link set eth0 address "$mac"
  wait "${started[-1]}" || fail "$(<"$directory/cat.log")"
}

# As a machine does that takes over an address.
echo 1 >/proc/sys/net/ipv4/conf/eth0/arp_notify
declare -A macs=([rc]=52:54:00:00:01:02 [ud]=52:54:00:00:02:02)
for transport in rc ud; do
  directory=/run/$transport$GUEST mac=${macs[$transport]}
  start_node "$directory" "192.0.2.$GUEST" "$transport" "$OUT/credentials"
  if ((GUEST == 1)); then
    wharfctl policy set ah_cache.ttl=inf >/dev/null
    send
  else
    receive
  fi
  barrier "$transport.done"
  stop_started
done
