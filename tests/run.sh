#!/usr/bin/env bash
# Runs the tests and closes with "N passed, N failed", counted in test cases.
#
#   tests/run.sh [PART...]     (default: host asan tsan guest deploy)
#
#   host        every Bazel test
#   asan, tsan  the Bazel tests tagged "sanitize", under that sanitizer
#   guest       each tests/guest/*_test.sh, with an installed prefix as its argument
#   deploy      likewise tests/deploy/*_test.sh: packages, and builds outside the checkout
#   lint        tests/lint.sh, which counts only if it fails
set -euo pipefail
cd "$(dirname "$0")/.."

(($# > 0)) || set -- host asan tsan guest deploy
package_groups=(build test)
for part; do
  case $part in
    host | asan | tsan) ;;
    guest | deploy | lint) package_groups+=("$part") ;;
    *)
      echo "usage: tests/run.sh [host] [asan] [tsan] [guest] [deploy] [lint]" >&2
      exit 2
      ;;
  esac
done
deploy/setup.sh "${package_groups[@]}"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
passed=0 failed=0 skipped=0
failures=()

# Records that $1 failed, with $2 test cases or else as one.
fail() {
  failures+=("$1")
  failed=$((failed + ${2:-1}))
}

# Adds up the JUnit report $3 of the test $1, which ended with Bazel's status $2.
count_report() {
  local counts all bad unrun
  counts=$(xmllint --huge --xpath 'concat(count(//testcase), " ",
    count(//testcase[failure or error]), " ",
    count(//testcase[not(failure or error)][skipped or @status="notrun"]))' "$3") || counts=
  read -r all bad unrun <<<"${counts:-0 0 0}"
  passed=$((passed + all - bad - unrun))
  skipped=$((skipped + unrun))
  if ((bad > 0)); then
    fail "$1" "$bad"
  elif [[ $2 != PASSED ]]; then
    fail "$1 ($2 outside any test case)"
  elif ((all == 0)); then
    fail "$1 (no test case)"
  fi
}

# Runs Bazel's tests as the part $1, with the remaining arguments as flags. The build events name
# this run's reports; bazel-testlogs would also hold old ones of tests that no longer build.
run_bazel_tests() {
  local part=$1 events=$scratch/$1.json failed_before=$failed status=0 label result report
  touch "$events"
  bazel test --keep_going --build_event_json_file="$events" "${@:2}" //... || status=$?
  while read -r label result report; do
    count_report "$part $label" "$result" "${report#file://}"
  done < <(jq -r 'select(.testResult) | [.id.testResult.label, .testResult.status,
    (.testResult.testActionOutput[]? | select(.name == "test.xml").uri)] | join(" ")' "$events")
  while read -r label; do
    fail "$part $label (does not build)"
  done < <(jq -r 'select(.completed and (.completed.success | not)) | .id.targetCompleted.label' \
    "$events")
  ((status == 0 || failed > failed_before)) || fail "$part (bazel exited with $status)"
}

# Runs the scripts in tests/$1.
run_script_tests() {
  local test
  if ! deploy/install.sh --prefix "$scratch/prefix"; then
    fail "$1 (deploy/install.sh)"
    return
  fi
  for test in "tests/$1"/*_test.sh; do
    echo "--- $test"
    if "$test" "$scratch/prefix"; then passed=$((passed + 1)); else fail "$test"; fi
  done
}

for part; do
  echo "=== $part"
  case $part in
    host) run_bazel_tests host ;;
    asan | tsan)
      run_bazel_tests "$part" --config="$part" --test_tag_filters=sanitize --build_tests_only
      ;;
    guest | deploy) run_script_tests "$part" ;;
    lint) tests/lint.sh || fail tests/lint.sh ;;
  esac
done

((failed == 0)) || printf 'FAILED: %s\n' "${failures[@]}"
summary="$passed passed, $failed failed"
((skipped == 0)) || summary+=", $skipped skipped"
echo "$summary"
((failed == 0))
