# Makes the generation that unpack.sh left live, and leaves a way back that needs no Python.
number=$(cat "$store/$staged") && [ -d "$store/$number" ] || fail "its new generation is gone"
printf '%s\n' "$rollback" >"$store/rollback" && chmod +x "$store/rollback" || fail "cannot write in $store"
rm -f "$store/$number/.rebuild/unfinished" "$store/$staged"
mark=$store/logs/$number/arrived
: >"$mark"
# This clock may be behind the one that dated the files.
find "$store/$number" ! -type l -newer "$mark" | while IFS= read -r file; do
    [ ! "$file" -nt "$mark" ] || touch -r "$file" "$mark"
done
sync
# No signal may come between the two renames of an adoption.
trap '' HUP INT TERM
if [ ! -L "$prefix" ] && [ -d "$prefix" ]; then
    original=$(allocate) && : >"$store/$original.adopted" && mv "$prefix" "$store/$original" ||
        fail "cannot move the install that is there into $store"
    echo "$(date +%s) $original" >>"$store/history"
fi
point_to "$number" || fail "cannot replace the link $prefix"
