#!/usr/bin/env bash
# Checks every interleaving of the sleep and wake protocol with spin, and then that the model loses a
# wake-up without each of its safeguards.
set -euo pipefail

model=$(realpath "$(dirname "$0")/wake.pml")
"$(dirname "$0")/../../deploy/setup.sh" model
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# verify [-DMACRO]: prints the verifier's report.
verify() {
  spin "$@" -a "$model" >/dev/null
  cc -O1 -w -DSAFETY -o pan pan.c
  ./pan -m1000000
}

report=$(verify)
if ! grep -q 'errors: 0' <<<"$report" || grep -q 'not completed\|too small' <<<"$report"; then
  echo "$report"
  exit 1
fi
echo "no wake-up is lost in $(awk '/states, stored/ { print $1 }' <<<"$report") states"

mapfile -t macros < <(grep -o 'WITHOUT_[A-Z_]\+' "$model" | sort -u)
for macro in "${macros[@]}"; do
  if ! grep -q 'invalid end state (at depth' <<<"$(verify "-D$macro")"; then
    echo "$macro goes unnoticed"
    exit 1
  fi
  echo "$macro loses one"
done
