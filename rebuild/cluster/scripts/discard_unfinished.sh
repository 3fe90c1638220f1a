# Removes whatever this and earlier deployments left unfinished in the node's own store.
for note in "$store"/staged-*; do
    number=$(cat "$note" 2>/dev/null) || continue
    [ ! -e "$store/$number/.rebuild/unfinished" ] || remove_tree "${store:?}/$number"
    rm -f "$note"
done
for tree in "$store"/[0-9]*.removed.partial; do
    [ ! -d "$tree" ] || remove_tree "$tree"
done
rm -rf "$store"/incoming-*.partial "$store"/incoming-*.partial.d
