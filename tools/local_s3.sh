#!/usr/bin/env bash
# Serves a folder as an S3-compatible store on loopback until it is stopped.
# It needs SeaweedFS's `weed`, whose one account is AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
# It also uses the three ports after PORT, and those 10,000 above all four.
# Usage: tools/local_s3.sh FOLDER PORT
set -euo pipefail
folder="$1" port="$2"

mkdir -p "$folder"
exec weed server -dir="$folder" -ip=127.0.0.1 -ip.bind=127.0.0.1 \
    -master.port=$((port + 1)) -master.volumeSizeLimitMB=256 -master.telemetry=false \
    -volume.port=$((port + 2)) -volume.max=32 -filer.port=$((port + 3)) \
    -s3 -s3.port="$port" -s3.port.iceberg=0
