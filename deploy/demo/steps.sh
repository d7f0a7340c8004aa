# shellcheck shell=bash
# What the demo does on its two nodes, whether they are on loopback or in guests.

# shellcheck source=deploy/demo/node.sh
source "$(dirname "${BASH_SOURCE[0]}")/node.sh"

heading() {
  printf '\n== %s\n' "$1"
}

# Prints a command, then runs it.
show() {
  echo "\$ $*"
  "$@"
}

# start_receiving DIR: starts the listeners. The file will arrive as DIR/received.
start_receiving() {
  start_listener "$1/cat.log" wharf-cat listen file >"$1/received"
  start_listener "$1/perf.log" wharf-perf serve perf
}

# send_file NODE FILE RECEIVED
send_file() {
  heading "Send a file in the class gold, which has DSCP 37"
  show wharf-cat send "$1/file" --class gold <"$2"
  cmp "$2" "$3" || fail "the file arrived damaged"
  echo "Verified: all $(stat -L -c %s "$2") bytes arrived intact."
  show wharfctl lanes
}

# measure NODE ROUND_TRIPS MESSAGES
measure() {
  heading "Measure 8-byte messages through both daemons"
  show wharf-perf latency "$1/perf" --class gold --size 8 --count "$2"
  show wharf-perf rate "$1/perf" --class gold --size 8 --count "$3"
}

# Each node marks its own packets, so both make this change.
change_policy() {
  heading "Change the class's DSCP while the daemon runs"
  show wharfctl policy set qos.classes.gold.dscp=46
}

# check_new_policy NODE
check_new_policy() {
  heading "The same link goes on, with the new mark"
  show wharf-perf rate "$1/perf" --class gold --size 8 --count 2000 --verify
  show wharfctl lanes
}
