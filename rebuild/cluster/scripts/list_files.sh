# Tells which files the node has already, by their content. Changes nothing.
! command -v gzip >/dev/null 2>&1 || say "gzip yes"
# What tar takes from the modes of the files that it unpacks.
if [ "$(id -u)" = 0 ]; then say "mask 0"; else say "mask $(umask)"; fi
live=$(live_number)
# An adopted install stays as it was, so nothing is shared with it.
generations=$(for number in $(finished | grep -x "$live") $(finished | grep -vx "$live"); do
    [ -e "$store/$number.adopted" ] || echo "$number"
done)
newline='
'
# One line for each file that is stored, however many generations have it: INODE MODE N/NAME.
# shellcheck disable=SC2086 # The generations are numbers.
stored=$([ -n "$generations" ] && cd "$store" &&
    find $generations -xdev -name "*$newline*" -prune -o -type f -exec stat -c '%i %a %n' {} + |
    awk '{ name = $0; sub(/^[^\/]*/, "", name) } !seen[$1 name]++')
# shellcheck disable=SC2046 # The command may have several words.
[ -z "$stored" ] || {
    printf '%s\n' "$stored" | sed 's/^/mode /'
    printf '%s\n' "$stored" | cut -d ' ' -f 3- | tr '\n' '\0' | (cd "$store" && xargs -0 $(sha256) 2>/dev/null)
} | awk '
    $1 == "mode" { name = $0; sub(/^mode [0-9]+ [0-7]+ /, "", name); mode[name] = $3; next }
    (name = substr($0, 67)) in mode { print "::node:: has " name " " mode[name] " " substr($1, 1, 32) }'
