#!/usr/bin/env bash
# The job of both guests in systemd.sh. Guest 1 sends and examines; guest 2 receives.
set -euo pipefail

# shellcheck source=deploy/demo/node.sh
source "$(dirname "$0")/../../deploy/demo/node.sh"

readonly peer=192.0.2.2
readonly as_nobody=(setpriv --reuid nobody --regid nogroup --clear-groups)
# What a container has: its tenant's directory, and no privilege, device, network or /dev/shm.
# shellcheck disable=SC2016
readonly in_container=(unshare --mount --net --ipc --pid --mount-proc --kill-child sh -ec
  'mount --bind -o ro /run/wharf/tenants/boxed /run/wharf; mount -t tmpfs empty /dev; exec "$@"' sh
  "${as_nobody[@]}" --no-new-privs --bounding-set -all)

step() {
  barrier "${1// /-}"
  echo "--- ${SECONDS}s: $1"
}
property() { systemctl show --value --property "$1" wharfd; }
eventually() { await $$ /dev/null "$@"; }

# So that the boot leaves eth0 alone, and it and dpkg read less of the host's files.
trim_boot() {
  rm -f /usr/sbin/policy-rc.d /.dockerenv
  rm -rf /{etc,lib}/systemd/system/{sysinit,sockets,timers,network-online}.target.wants
  mkdir -p /run/dpkg/{info,triggers,updates}
  cp /var/lib/dpkg/status /run/dpkg
  cp /var/lib/dpkg/info/format /run/dpkg/info
  mount --bind /run/dpkg /var/lib/dpkg
  systemctl daemon-reload
  systemctl start systemd-journald.service
}

install_packages() {
  dpkg --install --no-triggers --force-unsafe-io "$OUT"/packages/*.deb &>/run/dpkg.log ||
    fail "$(grep -v "files list" /run/dpkg.log)"
  [[ $(property ActiveState) == active && $(property UnitFileState) == enabled ]] ||
    fail "the package did not start and enable its unit: $(journalctl -u wharfd)"
  ((GUEST == 2)) || wharfctl credentials create "$OUT/cluster" >/dev/null
  barrier credentials
  cp -r "$OUT/cluster" /etc/wharf/cluster
  chown -R wharf: /etc/wharf/cluster
  cat >/etc/wharf/wharfd.toml <<'CONFIG'
[node]
listen = "192.0.2.0/24"
credentials = "/etc/wharf/cluster"
admin_group = "wharf"
[policy.peer]
timeout = "60s" # Under emulation, a start takes seconds.
[policy.qos.classes.gold]
dscp = 37
[policy.tenants.boxed]
own_socket = true
CONFIG
  systemctl restart wharfd
  # At once: the unit is ready only when clients can attach.
  expect "the unprivileged doctor" "$("${as_nobody[@]}" wharfctl doctor)" '^ok +memory .*unlimited'
  [[ $(ps -o user= -p "$(property MainPID)") == wharf ]] || fail "wharfd is not its own user"
  [[ -z $(property DropInPaths) ]] || fail "the unit is not the stock one"
}

# stream NAME ACTION: prints the file again and again, from before ACTION until after it.
stream() {
  local action copies=2
  cat "$OUT/file"
  "$2" >&2 &
  action=$!
  while kill -0 "$action" 2>/dev/null; do
    cat "$OUT/file"
    ((++copies))
    sleep 0.2
  done
  wait "$action"
  cat "$OUT/file"
  echo "$copies" >"$OUT/$1.copies"
}

# transfer NAME ACTION WRAPPER...: runs ACTION on guest 1 during a transfer that must arrive whole.
transfer() {
  if ((GUEST == 1)); then
    barrier "$1-listens"
    stream "$1" "$2" | "${@:3}" wharf-cat send "$peer/$1" --class gold
    return
  fi
  start_listener "/run/$1.log" "${@:3}" wharf-cat listen "$1" >"/tmp/$1" </dev/null
  barrier "$1-listens"
  wait "${started[-1]}" || fail "$(<"/run/$1.log")"
  cmp "/tmp/$1" <(for _ in $(seq "$(<"$OUT/$1.copies")"); do cat "$OUT/file"; done)
  echo "$(stat -c %s "/tmp/$1") bytes arrived intact"
  rm "/tmp/$1"
}

has_lane() {
  wharfctl lanes --json |
    jq -e ".lanes[] | select(.traffic_class == \"gold\" and .transport == \"rc\" and .dscp == $1)"
}

change_policy() {
  eventually has_lane 37
  wharfctl policy set qos.classes.gold.dscp=46
  eventually has_lane 46
}

restart_unit() {
  local before
  before=$(property MainPID)
  systemctl restart wharfd
  [[ $(property MainPID) != "$before" ]] || fail "the daemon was not restarted"
  echo "restarted"
}

# diagnose PATTERN [HOST]: doctor fails with that finding.
diagnose() {
  local output
  if output=$(wharfctl doctor "${@:2}" 2>&1); then fail "doctor found nothing: $output"; fi
  expect doctor "$output" "$1"
  grep -m 1 -A 1 -E "$1" <<<"$output"
}

examine_paths() {
  step "doctor on a sound path"
  ((GUEST == 2)) || wharfctl doctor "$peer"

  step "UDP 4791 is blocked"
  ip rule add priority 10 table local
  ip rule delete priority 0
  ((GUEST == 1)) || ip rule add priority 1 iif eth0 ipproto udp dport 4791 blackhole
  barrier blocked
  ((GUEST == 2)) || diagnose 'fix: let UDP port 4791' "$peer"

  step "the path is narrow"
  ((GUEST == 1)) || ip rule delete priority 1
  ((GUEST == 1)) || tc qdisc add dev eth0 root tbf rate 1gbit burst 1514 latency 1s
  barrier narrow
  ((GUEST == 2)) || diagnose '^ERROR +mtu .*too narrow' "$peer"

  step "the credentials are wrong"
  if ((GUEST == 2)); then
    tc qdisc delete dev eth0 root
    wharfctl credentials create /run/other >/dev/null
    cp /run/other/* /etc/wharf/cluster
  fi
  barrier strangers
  ((GUEST == 2)) || diagnose '^ERROR +credentials' "$peer"
}

examine_node() {
  ip link set eth0 down
  diagnose '^ERROR +port +rxe0:1 is down'
  ip link set eth0 up

  mkdir /run/systemd/system/wharfd.service.d
  printf '[Service]\nLimitMEMLOCK=8M\n' >/run/systemd/system/wharfd.service.d/test.conf
  systemctl daemon-reload
  systemctl restart wharfd
  diagnose '^ERROR +memory .* 8.0MiB'

  chmod 600 /dev/infiniband/uverbs*
  diagnose '^ERROR +permissions +rxe0'
  sed -i 's/^admin_group.*/devices = ["rxe0"]/' /etc/wharf/wharfd.toml
  if systemctl reload wharfd 2>/dev/null; then fail "a device that cannot be opened passed"; fi
  journalctl --sync
  expect "the journal's errors" "$(journalctl -u wharfd --priority err)" 'device rxe0: .*found: rxe0'
  expect "the journal's news" "$(journalctl -u wharfd --priority info..info)" 'is ready in'
}

timed_out() { sleep 2 && grep -q 'Watchdog timeout' <(journalctl -u wharfd); }
restarted() { [[ $(property NRestarts) == 1 && $(property ActiveState) == active ]]; }

# Stops the engine's thread alone, as a debugger would.
hang_engine() {
  local engine
  engine=$(ps -L -o tid=,comm= -p "$(property MainPID)" | awk '$2 == "wharf-engine" {print $1}')
  start /run/hold.log /usr/bin/python3 -c '
import ctypes, sys, time
SEIZE, INTERRUPT = 0x4206, 0x4207
for request in SEIZE, INTERRUPT:
    assert ctypes.CDLL(None).ptrace(request, int(sys.argv[1]), 0, 0) == 0
time.sleep(120)' "$engine"
  eventually timed_out
  stop_started
  eventually restarted
  wharfctl status >/dev/null
}

trap '(($? == 0)) || journalctl -u wharfd --lines 30; stop_started' EXIT
trim_boot
step "install"
install_packages
step "an unprivileged user sends, and the policy changes"
transfer plain change_policy "${as_nobody[@]}"
step "a container sends, and the unit restarts"
transfer boxed restart_unit "${in_container[@]}"
examine_paths
step "the node is faulty"
if ((GUEST == 1)); then examine_node; else hang_engine; fi
step "done"
