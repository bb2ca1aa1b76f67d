# shellcheck shell=bash
# What the tests that are scripts share. Source it: it moves to a new directory, which goes at exit.

source_tree=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
scratch=$(mktemp -d)
# shellcheck disable=SC2034 # For the scripts.
readonly source_tree scratch

clean_up() {
  local job
  for job in $(jobs -p); do kill "$job" 2>/dev/null || true; done
  rm -rf "$scratch"
}
trap clean_up EXIT
cd "$scratch" || exit

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect OUTPUT COMMAND...: it succeeds, and prints exactly that.
expect() {
  local wanted=$1 got
  shift
  got=$("$@") || fail "$* exited with $?"
  diff -u <(echo "$wanted") <(echo "$got") >&2 || fail "$* printed something else"
}

# expect_failure TEXT COMMAND...: it exits with 1, and says that.
expect_failure() {
  local wanted=$1 got status=0
  shift
  got=$("$@" 2>&1) || status=$?
  [[ $status == 1 && $got == *"$wanted"* ]] || fail "$* exited with $status, and said: $got"
}

# Runs a command whose output matters only if it fails.
quietly() {
  "$@" >"$scratch/quiet.log" 2>&1 || fail "$* said:"$'\n'"$(<"$scratch/quiet.log")"
}
