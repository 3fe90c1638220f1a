# Removes whatever this and earlier deployments left unfinished in the node's own store.
for note in "$store"/staged-*; do
    number=$(cat "$note" 2>/dev/null) || continue
    [ ! -e "$store/$number/.rebuild/unfinished" ] || [ "$store/$number" -ef "$prefix" ] ||
        find "${store:?}/$number" -xdev -delete
    rm -f "$note"
done
rm -rf "$store"/incoming-*.partial "$store"/incoming-*.partial.d
