# Tells what decides whether each generation in the node's own store may go. Changes nothing.
end_if_shared
if [ -d "$store" ]; then
    [ ! -s "$store/format" ] || [ "$(cat "$store/format")" = 1 ] || fail "$store was made by a later release"
    say "now $(date +%s)"
    [ ! -r "$store/history" ] || say_each switch <"$store/history"
    for number in $(finished); do
        say "generation $number"
        [ ! "$store/$number" -ef "$prefix" ] || say "live $number"
        [ ! -e "$store/$number.adopted" ] || say "adopted $number"
        [ -e "$store/logs/$number/arrived" ] || say "built-there $number"
        [ -z "$(changes_in "$store/$number")" ] || say "changed $number"
        ! has_mount "$store/$number" || say "mounted $number"
    done
fi
