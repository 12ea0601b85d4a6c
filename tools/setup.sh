#!/usr/bin/env bash
# Installs se-core into .venv, unless that is up to date. Usage: tools/setup.sh [train|dev]
# Set PYTHON to choose the interpreter; it must be 3.11 or later.
set -euo pipefail
cd "$(dirname "$0")/.."
extra="${1:-train}"

# The stamp is a copy of the requirements that were installed. dev includes train.
for installed in "$extra" dev; do
    if cmp -s pyproject.toml ".venv/installed-$installed"; then exit 0; fi
done

echo "Installing se-core[$extra] into $PWD/.venv. The first time, this takes a few minutes." >&2
[ -x .venv/bin/pip ] || "${PYTHON:-python3}" -m venv .venv
.venv/bin/pip install --quiet --editable ".[$extra]"
cp pyproject.toml ".venv/installed-$extra"
