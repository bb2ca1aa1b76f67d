# shellcheck shell=bash
# Completes the sluice command in bash, and in zsh after bashcompinit. Commands, flags and their
# choices are read from its --help, so they are always those of the installed version.

_sluice() {
  local program=${COMP_WORDS[0]/#\~\//$HOME/} word=${COMP_WORDS[COMP_CWORD]}
  local previous=${COMP_WORDS[COMP_CWORD - 1]} help candidates
  if ((COMP_CWORD == 1)); then
    help=$("$program" --help 2>/dev/null)
  else
    help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null)
  fi
  # Bash makes three words of --flag=value.
  if [[ $word == "=" ]]; then
    word=
  elif [[ $previous == "=" ]]; then
    previous=${COMP_WORDS[COMP_CWORD - 2]}
  fi

  if [[ $word == -* ]]; then
    candidates=$(sed -nE 's/^  (-[a-zA-Z],)?(--[a-z0-9-]+).*/\2/p' <<<"$help")
  elif ((COMP_CWORD == 1)); then
    candidates=$(sed -nE '/^Commands:/,/^$/s/^  ([a-z][a-z-]*).*/\1/p' <<<"$help")
  elif [[ $previous == --* ]]; then
    # Such as first|last|next|OFFSET, where capitals stand for a value.
    candidates=$(sed -nE 's/^  (--[a-z0-9-]+) ([^ ]+\|[^ ]+).*/\1 \2/p' <<<"$help" |
      awk -v flag="$previous" '$1 == flag { print $2 }' | tr '|' '\n' | grep -v '^[[:upper:]]')
  fi
  # With none, the shell completes file names.
  # shellcheck disable=SC2207 # The words are plain, and zsh has no mapfile.
  COMPREPLY=($(compgen -W "${candidates-}" -- "$word"))
}

complete -o default -F _sluice sluice
