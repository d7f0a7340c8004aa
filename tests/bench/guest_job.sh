#!/usr/bin/env bash
# The job of both guests under guests.py. Guest 1 conducts; guest 2 lends it a shell on their
# private link, in the place of ssh.
set -euo pipefail

if ((GUEST == 2)); then
  busybox nc -ll -p "$SHELL_PORT" -e /bin/sh &
  echo $! >"$OUT/shell.pid"
  until ss --listening --tcp --numeric | grep -q ":$SHELL_PORT"; do sleep 0.1; done
  barrier ready
  wait # A barrier would poll, and take time from the measured programs.
else
  barrier ready
  "$PYTHON" -B "$(dirname "$0")/guests.py"
  echo "kill $(<"$OUT/shell.pid")" | busybox nc 192.0.2.2 "$SHELL_PORT"
fi
barrier finished
