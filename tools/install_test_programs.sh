#!/usr/bin/env bash
# Installs the programs that the slow tests drive. It needs Debian, root and micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(
    chromium chromium-driver                                      # the report
    ffmpeg sox alsa-utils time                                    # audio formats and pipes
    pulseaudio pulseaudio-utils libportaudio2 libasound2-plugins  # se live
    slurm-wlm                                                     # launcher=slurm
    clang libclang-rt-dev make                                    # the exported C
    gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user         # the same on aarch64
    gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm     # and on a Cortex-M7
)
if ! dpkg --status "${packages[@]}" > /dev/null 2>&1; then
    apt-get update
    apt-get install --yes --no-install-recommends "${packages[@]}"
fi
[ -x .venv/programs/bin/weed ] ||
    micromamba create --yes --prefix "$PWD/.venv/programs" --channel conda-forge seaweedfs
