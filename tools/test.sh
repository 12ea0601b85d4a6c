#!/usr/bin/env bash
# Sets everything up, then checks style, types and imports and runs the tests.
# --full adds the slow tests, and on Debian installs the programs that they need.
set -euo pipefail
cd "$(dirname "$0")/.."

selection="not slow"
if [ "${1:-}" = --full ]; then
    shift
    selection=""
    tools/install_test_programs.sh
fi

tools/setup.sh dev
export PATH="$PWD/.venv/bin:$PATH:$PWD/.venv/programs/bin"

ruff check .
ruff format --check .
lint-imports
mypy
# The tests run side by side, so each keeps to one thread.
OMP_NUM_THREADS=1 pytest -q --numprocesses auto --maxprocesses 4 -m "$selection" "$@"
