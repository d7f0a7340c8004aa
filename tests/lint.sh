#!/usr/bin/env bash
# Checks the format of, and lints, the given files or else every file that git does not ignore.
#
#   tests/lint.sh [--fix] [FILE...]
#
# --fix formats the files first. Linters that Debian lacks come from conda-forge, by micromamba.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
fix=false
if [[ ${1:-} == --fix ]]; then
  fix=true
  shift
fi

"$root/deploy/setup.sh" lint
if (($# > 0)); then
  listing=$(realpath --canonicalize-existing --relative-to "$root" -- "$@")
else
  listing=$(git -C "$root" ls-files --cached --others --exclude-standard)
fi
cd "$root"

sources=() headers=() starlark=() shell=() python=()
while read -r file; do
  [[ -f $file ]] || continue
  case /$file in
    *.c | *.cc) sources+=("$file") ;;
    *.h | *.hpp) headers+=("$file") ;;
    */BUILD | */WORKSPACE | *.bzl) starlark+=("$file") ;;
    *.py) python+=("$file") ;;
    *.sh) shell+=("$file") ;;
    *) if head -n 1 "$file" | grep -aq '^#!.*sh$'; then shell+=("$file"); fi ;;
  esac
done <<<"$listing"

failures=()

check() {
  echo "lint: $1" >&2
  "$@" || failures+=("$1")
}

# Puts the conda-forge package $1, at version $2, on the PATH.
use_conda_package() {
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/wharf/lint/$1-$2
  [[ -x $prefix/bin/$1 ]] || micromamba create -qy -p "$prefix" -c conda-forge "$1=$2"
  PATH=$prefix/bin:$PATH
}

# Checks each source through the unit that it is compiled in, and headers through their includers.
tidy() {
  local units source
  deploy/compile_commands.sh || return
  mapfile -t units < <(jq -r '.[].file | select(endswith(".unit.cc"))' compile_commands.json)
  for source; do grep -lF "\"$source\"" "${units[@]}" || echo "$source"; done | sort -u |
    xargs -n 1 -P "$(nproc)" clang-tidy-22 --quiet -p . --config-file=.clang-tidy \
      --extra-arg=-fno-caret-diagnostics
}

if ((${#sources[@]} + ${#headers[@]} > 0)); then
  if $fix; then clang-format-19 -i "${sources[@]}" "${headers[@]}"; fi
  check clang-format-19 --dry-run --Werror "${sources[@]}" "${headers[@]}"
fi
if ((${#starlark[@]} > 0)); then
  use_conda_package buildifier 8.5.1
  # These would load the rule sets that deploy/bazel/stubs.bzl does without.
  warnings=-native-cc-binary,-native-cc-library,-native-cc-test,-native-sh-binary
  warnings+=,-native-sh-library,-native-sh-test
  if $fix; then buildifier --lint=fix --warnings="$warnings" "${starlark[@]}"; fi
  check buildifier --mode=check --lint=warn --warnings="$warnings" "${starlark[@]}"
fi
if ((${#shell[@]} > 0)); then
  check shellcheck --external-sources "${shell[@]}"
fi
if ((${#python[@]} > 0)); then
  use_conda_package ruff 0.16.9
  use_conda_package mypy 2.3.0
  if $fix; then ruff format --no-cache --line-length 100 "${python[@]}"; fi
  check ruff format --no-cache --line-length 100 --check "${python[@]}"
  check ruff check --no-cache "${python[@]}"
  check mypy --strict --cache-dir /dev/null "${python[@]}"
fi
if ((${#sources[@]} > 0)); then
  check tidy "${sources[@]}"
fi

if ((${#failures[@]} > 0)); then
  echo "lint: failed: ${failures[*]}" >&2
  exit 1
fi
echo "lint: clean" >&2
