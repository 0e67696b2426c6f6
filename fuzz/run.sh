#!/bin/sh
# Fuzzes the named targets, or all, for ten minutes each. Needs `cargo install cargo-fuzz`.
set -eu
fuzz=$(cd "$(dirname "$0")" && pwd)
build=$fuzz/../target/fuzz
cargo fuzz build --fuzz-dir "$fuzz" --target-dir "$build" --sanitizer none --debug-assertions --codegen-units 16
[ $# -gt 0 ] || set -- kerchunk index parquet location
mkdir -p "$build/empty" "$fuzz/artifacts"
cd "$build/empty"
# Under this cap a huge allocation fails: as a LimitError where it is checked, and as a finding where it is not.
ulimit -v 1000000
for target; do
    mkdir -p "$fuzz/corpus/$target"
    "$build/$(rustc --print host-tuple)/release/$target" "$fuzz/corpus/$target" "$fuzz/seeds/$target" \
        -dict="$fuzz/words.dict" -max_len=4096 -len_control=0 -timeout=120 -max_total_time="${SECONDS_EACH:-600}" \
        -artifact_prefix="$fuzz/artifacts/$target-" -print_final_stats=1
done
