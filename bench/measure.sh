# shellcheck shell=bash
# What the measuring scripts share. A script sets its defaults in `options`, then calls `start "$@"`.

export LC_ALL=C
declare -A options=(
  [bin]=$(dirname "${BASH_SOURCE[0]}")/../build/release/bin
  [directory]=/var/tmp # /tmp is often in memory.
)
bounds_missed=0

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Prints the comment at the top of the script, and the options with their values.
usage() {
  sed -n '2,/^[^#]/s/^# \?//p' "$0"
  printf '\nOptions:\n'
  local name
  for name in "${!options[@]}"; do echo "  --$name '${options[$name]}'"; done | sort
}

clean_up() {
  local pid
  for pid in $(jobs -p); do kill "$pid" 2>/dev/null || true; done
  wait
  rm -rf "$work"
}

# Reads the options, puts the programs on PATH, and moves to a directory that is removed on exit.
start() {
  while (($# > 0)); do
    if [[ $1 == --help ]]; then
      usage
      exit 0
    elif [[ $1 != --?* || ! -v options[${1#--}] || $# -lt 2 ]] ||
      [[ ${options[${1#--}]} =~ ^[0-9\ ]+$ && ! $2 =~ ^[1-9][0-9]*(\ [1-9][0-9]*)*$ ]]; then
      usage >&2
      exit 2
    fi
    options[${1#--}]=$2
    shift 2
  done
  [[ ! -f ${options[bin]} ]] || options[bin]=$(dirname "${options[bin]}") # It named the command.
  [[ -x ${options[bin]}/sluice && -x ${options[bin]}/sluice-records ]] ||
    fail "sluice and sluice-records are not in ${options[bin]}: run tests/run, or give --bin"
  if [[ -n ${options[baseline]:-} ]]; then
    [[ ! -f ${options[baseline]} ]] || options[baseline]=$(dirname "${options[baseline]}")
    [[ -x ${options[baseline]}/sluice ]] || fail "sluice is not in ${options[baseline]}"
    options[baseline]=$(realpath "${options[baseline]}")
  fi
  PATH=$(realpath "${options[bin]}"):$PATH
  work=$(mktemp -d "$(realpath "${options[directory]}")/sluice-measure-XXXXXX")
  trap clean_up EXIT
  cd "$work" || exit
}

# Runs a program, and sets `seconds`, `cpu_seconds`, `peak_kib` (resident), and `read_bytes` and
# `written_bytes` (at the device), all by the kernel's count. Its standard error is shown only if it
# fails.
# shellcheck disable=SC2034 # They are for the caller.
measure() {
  local start_us=${EPOCHREALTIME/./} read_sectors written_sectors user_seconds system_seconds
  /usr/bin/time --output usage.txt --format '%M %I %O %U %S' "$@" 2>errors.txt ||
    fail "$* failed: $(cat errors.txt usage.txt)"
  seconds=$(calculate %.3f "$((${EPOCHREALTIME/./} - start_us)) / 1e6")
  read -r peak_kib read_sectors written_sectors user_seconds system_seconds <usage.txt
  cpu_seconds=$(calculate %.2f "$user_seconds + $system_seconds")
  read_bytes=$((read_sectors * 512)) written_bytes=$((written_sectors * 512))
}

# Prints the nanoseconds that a process's threads have run, and how often they were put on a CPU.
cpu_use() { awk '{ ns += $1; runs += $3 } END { printf "%.0f %d\n", ns, runs }' /proc/"$1"/task/*/schedstat; }

# Drops a stream's own files from the page cache, which leaves the program and its libraries warm.
make_cold() {
  find "$1" -type f -exec sync {} +
  find "$1" -type f -print0 | xargs -0 -I {} dd if={} iflag=nocache count=0 status=none
}

# Measures a read of a cold stream, which must print the file: read_cold STREAM EXPECTED FLAG...
read_cold() {
  make_cold "$1"
  measure sluice read "$1" "${@:3}" >output.jsonl
  cmp -s "$2" output.jsonl || fail "read ${*:3} returned the wrong records"
  ((read_bytes > 0 && read_bytes >= $(wc -c <"$2"))) ||
    fail "the kernel counted less than was returned: give a --directory on a block device"
}

# The first number under a key of `sluice info --json`: stream_number STREAM KEY
stream_number() { sluice info "$1" --json | grep -oP "\"$2\": ?\K[0-9]+" | sed -n 1p; }

# calculate FORMAT EXPRESSION
calculate() { awk "BEGIN { printf \"$1\", ($2) }"; }

# Of a file with one number a line: percentile PERCENT FILE
percentile() {
  sort -n "$2" | awk -v percent="$1" '{ at[NR] = $1 } END { print at[1 + int((NR - 1) * percent / 100)] }'
}

# Of such a file, the median with the lowest and highest: spread FORMAT FILE
spread() {
  # shellcheck disable=SC2059 # The format is the caller's.
  printf "$1 ($1 to $1)" "$(percentile 50 "$2")" "$(percentile 0 "$2")" "$(percentile 100 "$2")"
}

# Line by line: ratios FILE OTHER_FILE
ratios() { paste "$1" "$2" | awk '{ print $1 / $2 }'; }

row() {
  printf '| %s ' "$@"
  echo '|'
}

heading() {
  row "$@"
  row "${@/*/---}"
}

# A row that ends with whether its bound holds: checked_row CONDITION CELL...
checked_row() {
  local verdict=yes
  if [[ $(calculate %d "$1") != 1 ]]; then
    verdict=NO
    bounds_missed=$((bounds_missed + 1))
  fi
  row "${@:2}" "$verdict"
}

finish() { ((bounds_missed == 0)) || fail "bounds missed: $bounds_missed"; }
