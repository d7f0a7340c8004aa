#!/usr/bin/env bash
# docs/configuration.md has exactly the keys of the schema, and the example config has each.
#
#   tests/deploy/manual_test.sh PREFIX
set -euo pipefail

share=${1:?usage: manual_test.sh PREFIX}/share
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
protoc --proto_path "$share/wharf" --descriptor_set_out "$scratch/schema" proto/wharf/v1/config.proto
/usr/bin/python3 "$(dirname "$0")/config_keys.py" "$scratch/schema" | sort >"$scratch/keys"
(($(wc -l <"$scratch/keys") > 20))

# The first cells of the tables whose heading begins with "Key". A word that ends in a dot is the
# beginning of the others in its cell.
awk -F '|' '!/^\|/ {keys = 0}
  keys {
    start = ""
    for (i = 2; i <= split($2, words, "`"); i += 2) {
      if (words[i] ~ /\.$/) start = words[i]; else print start words[i]
    }
  }
  $2 == " Key " {keys = 1}' "$share/doc/wharf/configuration.md" | sort >"$scratch/documented"
diff --label schema "$scratch/keys" --label configuration.md "$scratch/documented" --unified=0

while read -r key; do
  if ! grep -qE "^(# )?${key##*.} = " "$share/wharf/wharfd.toml"; then
    echo "wharfd.toml lacks $key" >&2
    exit 1
  fi
done <"$scratch/keys"
