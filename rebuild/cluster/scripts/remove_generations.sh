# Removes the generations in $going. Each is renamed first, so that a half is never taken for a whole.
for number in $going; do
    tree=$store/$number
    [ ! "$tree" -ef "$prefix" ] && ! has_mount "$tree" || fail "generation $number has come into use"
    mv "$tree" "$tree.removed.partial" && remove_tree "$tree.removed.partial" ||
        fail "cannot remove $tree"
    rm -f "$tree.adopted" "$store/logs/$number/arrived"
    # The empty folder keeps the number from being used again.
    mkdir -p "$store/logs/$number"
done
