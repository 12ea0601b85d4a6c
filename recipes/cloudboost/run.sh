#!/usr/bin/env bash
# Sets everything up on first use, then runs this recipe. It takes the arguments of `se run`.
set -euo pipefail
recipe="$(cd "$(dirname "$0")" && pwd)"
root="$recipe/../.."

"$root/tools/setup.sh"
exec "$root/.venv/bin/se" run "$recipe" "$@"
