# Makes the generation whose id is $wanted live; with no id, the install that was adopted here.
is_wanted() {
    if [ -n "$wanted" ]; then [ "$(id_of "$store/$1")" = "$wanted" ]; else [ -e "$store/$1.adopted" ]; fi
}
live=$(live_number)
for number in $(finished | grep -x "$live") $(finished); do
    is_wanted "$number" || continue
    if [ "$number" != "$live" ]; then
        [ -L "$prefix" ] || [ ! -e "$prefix" ] || fail "$prefix is no longer a link into $store"
        [ -z "$live" ] || changes_in "$store/$live" | say_each changed
        point_to "$number" || fail "cannot replace the link $prefix"
    fi
    say "live $number"
    break
done
