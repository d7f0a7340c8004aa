#!/usr/bin/env bash
# `wharfctl top`, the metrics, the alerts and the dashboard, against real traffic.
#
#   tests/deploy/monitoring_test.sh PREFIX
set -euo pipefail
PROMTOOL=${PROMTOOL:-$("$(dirname "$0")/promtool.sh")}
export PROMTOOL
# shellcheck source=tests/deploy/bed.sh
source "$(dirname "$0")/bed.sh" "$@"

readonly monitoring=$prefix/share/wharf/monitoring
scrape() { curl --silent --fail --noproxy '*' http://127.0.0.1:7418/metrics; }
scraped() { grep -qE "$1" <(scrape); }

# shows FILTER: a row of each of the four kinds passes it.
shows() {
  wharfctl top --interval 0.2 --json |
    jq -e "[.rows[] | select($1).by] | unique == [\"class\", \"client\", \"peer\", \"tenant\"]"
}

wharfctl credentials create cluster >/dev/null
start_pair cluster cluster 'metrics_listen = "lo:7418"'
expect "the open ports" "$(ss -Hlt | wc -l)" '^5$' # Two each, and only a's metrics.

echo "bytes are counted once, and outlast their client"
on b start_listener cat.log wharf-cat listen file >/dev/null
head -c 10000000 /dev/zero | wharf-cat send "$b/file" --class gold
for series in 'class_sent_bytes_total\{class="gold' 'tenant_sent_bytes_total\{tenant="uid:0' \
  "peer_sent_bytes_total\\{peer=\"$b"; do
  eventually scraped "^wharf_$series\"\\} 100[0-9]{5}\$"
done

echo "a rate limit"
wharfctl policy set qos.classes.bulk.rate_limit=10MB/s >/dev/null
on b start_listener perf.log wharf-perf serve perf
server=${started[-1]}
start bulk.log wharf-perf bandwidth "$b/perf" --class bulk --size 1M --count 1000000 \
  --memory region --wait sleep
bulk=${started[-1]}
eventually shows '.waiting_for == "rate_limit" and .delay_seconds > 0.01 and .queued_bytes > 0 and
  .sent_bytes_per_second > 0'
eventually on b shows '.received_bytes_per_second > 100000'

echo "the screen"
terminal=(tmux -u -S "$work/tmux" -f /dev/null)
on_screen() { grep -qE "$1" <("${terminal[@]}" capture-pane -p); }
LC_ALL=C.UTF-8 "${terminal[@]}" new-session -d -x 100 -y 24 \
  'timeout --foreground 120 wharfctl top --interval 0.2; echo "left with $?"; sleep 120'
trap '"${terminal[@]}" kill-server; stop_started; rm -rf "$work"' EXIT
eventually on_screen '^[0-9]+ wharf-perf +[0-9.]+MiB .*rate limit .*█'
"${terminal[@]}" send-keys q
eventually on_screen '^left with 0'

echo "progress on a terminal, and a sweep"
on b start_listener cat.log wharf-cat listen slow >/dev/null
"${terminal[@]}" new-window "timeout --foreground 120 wharf-cat send $b/slow --class bulk </dev/zero"
eventually on_screen '^sent [0-9.]+MiB in [0-9]+ s, [0-9.]+.*B/s'
"${terminal[@]}" send-keys C-c
"${terminal[@]}" new-window \
  "timeout --foreground 120 wharf-perf rate $b/perf --class bulk --size 4K --count 100000 --wait sleep"
eventually on_screen '^4.0KiB: [1-9][0-9]*% after'
"${terminal[@]}" send-keys C-c
sweep=$(wharf-perf latency "$b/perf" --count 3 --verify --wait sleep)
expect "the sweep" "$sweep" '^ +8B +3 +[0-9]+'
expect "the sweep" "$sweep" '^ +4.0MiB +3 +[0-9]+'

echo "promtool"
scrape >scraped
"$PROMTOOL" check metrics <scraped
"$PROMTOOL" check rules "$monitoring/alerts.yml" >/dev/null
# JSON is YAML, so the dashboard's queries can be checked as rules.
jq '{groups: [{name: "dashboard", rules: [.panels[].targets[].expr | gsub("[$]__rate_interval"; "1m")]
  | to_entries | map({record: "query_\(.key)", expr: .value})}]}' "$monitoring/dashboard.json" >queries
"$PROMTOOL" check rules queries >/dev/null
while read -r name; do
  expect "the scrape" "$(<scraped)" "^${name}[{ ]"
done < <(grep -ohE 'wharf_[a-z_]+' "$monitoring"/* | sort -u)
kill "$bulk"

echo "a receiver that has stopped"
start rate.log wharf-perf rate "$b/perf" --size 4K --count 1000000000 --wait sleep
eventually shows '.sent_bytes_per_second > 1000000 and .waiting_for != "rate_limit"'
kill -STOP "$server"
trap 'kill -CONT "$server"; "${terminal[@]}" kill-server; stop_started; rm -rf "$work"' EXIT
eventually shows '.waiting_for == "credit"'

echo "a path that loses everything"
wharfctl policy set peer.timeout=1h >/dev/null
ip link set lo down
eventually shows '.waiting_for == "retransmission"'
wharfctl policy set peer.timeout=1s >/dev/null
eventually grep -E "channels of client [0-9]+ \(wharf-perf, pid [0-9]+\).*node $b \(class default, from " \
  a/wharfd.log
