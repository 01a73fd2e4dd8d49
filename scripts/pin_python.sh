#!/usr/bin/env bash
# Rewrite constraints.txt from pyproject.toml, for every platform and supported Python, with all extras and the dev group.
# Versions that are already pinned stay; pass --upgrade or --upgrade-package NAME to move them.
set -euo pipefail
cd "$(dirname "$0")/.."

uv pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
    --no-header --no-annotate --no-emit-package wayline --quiet --output-file constraints.txt "$@"
