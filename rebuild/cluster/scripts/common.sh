# The start of every script that a node runs. Only POSIX sh and its usual tools are assumed.
# Login noise may have left a line open, so each tagged line starts a new one.
say() { printf '\n::node:: %s\n' "$*"; }
say_each() { while IFS= read -r line; do say "$1 $line"; done; }
fail() { say "fail $*"; exit 1; }
id_of() { sed -n 's/^{"format": [0-9]*, "id": "\([0-9a-f]*\)".*/\1/p' "$1/.rebuild/record.json" 2>/dev/null; }
shares_store() { [ -n "$token" ] && [ -e "$store/$token" ]; }
end_if_shared() { if shares_store; then say "shares-store yes" && say end && exit; fi; }
# In a node's own copy, whatever is newer than the mark that switch.sh left was changed by hand.
changes_in() {
    mark=$store/logs/${1##*/}/arrived
    [ ! -e "$mark" ] || (cd "$1" && find . -name .rebuild -prune -o ! -type l -newer "$mark" -print) | tail -n 3 | sed 's|^\./||'
}
LC_ALL=C
export LC_ALL
store=$prefix.generations
cd / || exit
say start
