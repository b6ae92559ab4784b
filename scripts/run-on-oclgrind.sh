#!/usr/bin/env bash
# Runs a program on Oclgrind's simulated device, and fails if Oclgrind has anything to report.
#
# Usage: run-on-oclgrind.sh [OCLGRIND OPTION...] PROGRAM [ARGUMENT...]
set -euo pipefail

log=$(mktemp)
trap 'rm -f "$log"' EXIT
# Ulna opens its OpenCL library by name, so preloading Oclgrind's is not enough.
ULNA_OPENCL_LIBRARY=liboclgrind-rt.so ULNA_CACHE_FOLDER='' \
    oclgrind --data-races --uniform-writes --check-api --log "$log" "$@"
if [[ -s $log ]]; then
    head --lines=60 "$log" >&2
    exit 1
fi
