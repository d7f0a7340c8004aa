# shellcheck shell=bash
# Source this to run daemons and listeners from a script. They are stopped when the script ends.

started=()

fail() {
  echo "${0##*/}: $1" >&2
  exit 1
}

# expect WHAT TEXT PATTERN
expect() {
  grep -qE -- "$3" <<<"$2" || fail "$1 lacks '$3': $2"
}

# expect_failure PATTERN COMMAND...
expect_failure() {
  local output
  if output=$("${@:2}" 2>&1); then fail "'${*:2}' succeeded: $output"; fi
  expect "the output of '${*:2}'" "$output" "$1"
}

# Stops what was started, newest first, so that clients leave before their daemon.
stop_started() {
  local i running
  running=" $(jobs -rp | xargs) "
  for ((i = ${#started[@]} - 1; i >= 0; i--)); do
    if [[ $running == *" ${started[i]} "* ]]; then
      kill "${started[i]}" 2>/dev/null || true
      wait "${started[i]}" || true
    fi
  done
  started=()
}
trap stop_started EXIT

# start LOG COMMAND...: runs COMMAND in the background, with its standard error in LOG.
start() {
  : >"$1"
  "${@:2}" 2>>"$1" &
  started+=($!)
}

# await PID LOG CONDITION...: waits for CONDITION, and fails with LOG if PID ends first.
await() {
  local deadline=$((SECONDS + 120))
  until "${@:3}" &>/dev/null; do
    if ! kill -0 "$1" 2>/dev/null || ((SECONDS > deadline)); then
      fail "gave up waiting for '${*:3}': $(<"$2")"
    fi
    sleep 0.1
  done
}

# start_listener LOG COMMAND...: as start, and returns once COMMAND listens.
start_listener() {
  start "$@"
  await "${started[-1]}" "$1" grep -q '^listening on' "$1"
}

# start_node DIR LISTEN TRANSPORT CREDENTIALS [MORE_OF_NODE]: starts a wharfd that has the classes
# gold and bulk, and makes it the one that later commands use.
start_node() {
  mkdir -p "$1"
  cp -r "$4" "$1/credentials"
  cat >"$1/wharfd.toml" <<CONFIG
[node]
name = "${1##*/}"
listen = "$2"
transports = ["$3"]
credentials = "$1/credentials"
${5:-}

[policy.qos.classes.gold]
dscp = 37

[policy.qos.classes.bulk]
dscp = 10
CONFIG
  export WHARF_RUNTIME_DIR=$1/run
  start "$1/wharfd.log" wharfd --config "$1/wharfd.toml" --state-dir "$1/state"
  await "${started[-1]}" "$1/wharfd.log" test -S "$WHARF_RUNTIME_DIR/attach.sock"
  await "${started[-1]}" "$1/wharfd.log" wharfctl status
}

# In a guest of tests/guest/softroce.sh, with the cluster's credentials in $OUT/credentials.
start_guest_node() {
  start_node "/run/guest$GUEST" "192.0.2.$GUEST" rc "$OUT/credentials"
}

# count_roce CAPTURE FILTER: prints how many RoCE packets of the capture pass the tcpdump filter.
count_roce() {
  tcpdump -qn -r - "udp dst port 4791 and ($2)" <"$1" 2>/dev/null | wc -l
}
