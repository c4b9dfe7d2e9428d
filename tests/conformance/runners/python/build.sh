#!/usr/bin/env bash
# Unpacks the wheel for the runners, so that they test what users install.
set -euo pipefail
rm -rf "$OUT/python"
python3 -m zipfile --extract target/wheels/aconn-*.whl "$OUT/python"
