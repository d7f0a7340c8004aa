#!/usr/bin/env bash
# Certificates per node, an operator's own authority, rotation without a restart, and what
# `wharfctl doctor` and `wharfd --check-config` say when something is wrong.
#
#   tests/deploy/credentials_test.sh PREFIX
set -euo pipefail
# shellcheck source=tests/deploy/bed.sh
source "$(dirname "$0")/bed.sh" "$@"

expect_passes() {
  expect "doctor" "$(on a wharfctl doctor "$b")" '^ok +path +class gold: full-size packets pass'
  expect "doctor" "$(on b wharfctl doctor "$a")" '^ok +path +class bulk: full-size packets pass'
}

{
  wharfctl credentials authority first
  wharfctl credentials issue first a for-a --days 10
  wharfctl credentials issue first b for-b
  wharfctl credentials create stranger
} >/dev/null
if cmp -s for-a/node.key for-b/node.key; then fail "two nodes have one key"; fi
expect_failure 'ca.key: No such file' wharfctl credentials issue stranger c for-c

start_pair for-a for-b
expect_passes
expect "doctor" "$(wharfctl doctor)" '^WARNING +certificate .*expires on'
expect "the lanes after a probe" "$(wharfctl lanes --json | jq '.lanes | length')" '^0$'

echo "a narrow path"
ip link set lo mtu 9000
tc qdisc add dev lo root tbf rate 1gbit burst 4000 latency 1s
expect_failure '^ERROR +mtu .*2048 bytes pass, and 4096 are lost' wharfctl doctor "$b"
tc qdisc change dev lo root tbf rate 1gbit burst 600 latency 1s
expect_failure "^ERROR +mtu .*the handshake's long ones" wharfctl doctor "$b"
tc qdisc delete dev lo root

echo "wrong credentials"
cp stranger/* b/credentials
expect_failure '^ERROR +credentials +class bulk, default, gold, latency: .*TLS' wharfctl doctor "$b"
cp for-b/* b/credentials

echo "a half-copied directory changes nothing"
cp stranger/node.key a/credentials
expect_failure '^ERROR +certificate .*node.key is not the key' wharfctl doctor
expect_failure 'node.key is not the key' wharfd --config a/wharfd.toml --check-config
on b wharfctl doctor "$a" >/dev/null
cp for-a/node.key a/credentials

echo "moving to an authority of one's own, with an intermediate, during a transfer"
# sign NAME ISSUER EXTENSION...
sign() {
  local issuer=(-CA "$2.pem" -CAkey "$2.key")
  [[ $1 != "$2" ]] || issuer=()
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 90 -subj "/CN=$1" \
    -keyout "$1.key" -out "$1.pem" "${issuer[@]}" "${@:3}" 2>/dev/null
}
sign root root
sign middle root
mkfifo input
on b start_listener cat.log wharf-cat listen file >received
listener=${started[-1]}
wharf-cat send "$b/file" <input &
sender=$!
exec 3>input
cat "$prefix/bin/wharfd" >&3

for node in a b; do cat root.pem >>"$node/credentials/ca.pem"; done
for node in a b; do
  sign "$node" middle -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:wharf-node
  cat "$node.pem" middle.pem >"$node/credentials/node.pem"
  cp "$node.key" "$node/credentials/node.key"
  expect_passes
done
for node in a b; do cp root.pem "$node/credentials/ca.pem"; done
expect_passes
wharfctl policy set qos.classes.default.dscp=8 >/dev/null # The transfer needs a new handshake.
cat "$prefix/bin/wharfd" >&3
exec 3>&-
wait "$sender"
wait "$listener"
cmp received <(cat "$prefix/bin/wharfd"{,})

echo "the old authority is no longer trusted"
cp for-b/node.{pem,key} b/credentials
cat first/ca.pem >>b/credentials/ca.pem
expect_failure '^ERROR .*credentials' on b wharfctl doctor "$a"
expect_failure '^ERROR +peer .*connection refused' wharfctl doctor 127.0.0.1:7440
expect_failure '^ERROR +daemon +no wharfd is running' on nowhere wharfctl doctor

echo "--check-config"
wharfd --config a/wharfd.toml --check-config >/dev/null
# check PATTERN TOML: a start fails for the same cause, and the file is valid by itself.
check() {
  echo "$2" >bad.toml
  expect_failure "$1" on c wharfd --config bad.toml --check-config
  expect_failure "$1" on c timeout 60 wharfd --config bad.toml
  wharfd --config bad.toml --check-config --syntax-only >/dev/null
}
check 'no-such-group' 'node.admin_group = "no-such-group"'
check "no 'mlx9_9'.* found: " 'node.devices = ["mlx9_9"]'
check 'node.listen: ' 'node = {listen = "192.0.2.0/24", credentials = "for-a"}'
check 'missing/ca.pem' 'node = {listen = "lo:7450", credentials = "missing"}'
check 'in use' 'node = {listen = "lo", credentials = "for-a"}'
check 'metrics_listen: .*in use' 'node.metrics_listen = "lo:7430"'
echo "a running daemon's own ports are excused, and no others"
echo 'node = {listen = "lo", credentials = "for-a"}' >next.toml
on a wharfd --config next.toml --check-config >/dev/null
echo 'node = {listen = "lo", credentials = "for-a", metrics_listen = "lo:7430"}' >next.toml
expect_failure 'metrics_listen: .*in use' on a wharfd --config next.toml --check-config
echo damaged >c/run/state/policy.json
check 'policy.json is damaged' ''

sed -n '/wharfd.toml: |/,/^---/s/^    //p' "$prefix/share/wharf/container/daemonset.yaml" >pod.toml
grep -q listen pod.toml
wharfd --config pod.toml --check-config --syntax-only >/dev/null
