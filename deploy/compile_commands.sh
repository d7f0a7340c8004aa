#!/usr/bin/env bash
# Writes compile_commands.json for clangd and clang-tidy, and generates the headers it refers to.
set -euo pipefail
cd "$(dirname "$0")/.."

deploy/setup.sh build test
quiet=(--noshow_progress "--ui_event_filters=-info")

generators=$(bazel query "${quiet[@]}" 'kind(genrule, //...)')
xargs --no-run-if-empty bazel build "${quiet[@]}" --show_result=0 <<<"$generators"

# Paths stay relative to the checkout, where Bazel links bazel-out but not external. The flags
# dropped are those that only GCC knows, or that would make Clang's extra warnings fatal.
targets=$(bazel query "${quiet[@]}" 'kind("cc_.* rule", //...)' | xargs)
external=$(bazel info "${quiet[@]}" output_base)/external/
commands=$(bazel aquery "${quiet[@]}" --output=jsonproto "mnemonic(CppCompile, set($targets))" |
  jq --arg root "$PWD" --arg external "$external" '
    [.actions[].arguments | {
      directory: $root,
      file: .[index("-c") + 1],
      arguments: (. - ["-fno-canonical-system-headers", "-Werror"]
        | map(sub("^external/"; $external)))
    }] | unique_by(.file)')

# Most files are compiled as part of a unit (see deploy/bazel/cc.bzl). Editors get each one alone.
members=$(jq -r '.[].file | select(endswith(".unit.cc"))' <<<"$commands" | xargs grep -H include)
jq --arg members "$members" '
  INDEX(.file) as $by_file
  | . + [$members | scan("(?m)^(.*):#include \"(.*)\"") as [$unit, $file]
    | $by_file[$unit] | (.file, .arguments[] | select(. == $unit)) = $file]
  ' <<<"$commands" >compile_commands.json
