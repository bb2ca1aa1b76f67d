# shellcheck shell=bash
# Source it: it installs the npm packages into build/node if they are not there, and has Node.js
# look for them there.

serve_tests=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
node_packages=$(realpath -m "$serve_tests/../../build/node")
export NODE_PATH=$node_packages/node_modules

mkdir -p "$node_packages"
(
  flock 9
  cd "$node_packages" || exit
  cmp -s "$serve_tests/package-lock.json" installed-lock.json && exit
  cp "$serve_tests"/package{,-lock}.json . &&
    npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2 &&
    cp package-lock.json installed-lock.json
) 9>"$node_packages/lock"
