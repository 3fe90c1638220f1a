# The node's side of a store. It keeps the same files as rebuild.store does.
allocate() {
    mkdir -p "$store/logs" || return
    last=$( (ls "$store" && ls "$store/logs") | grep -x '[0-9][0-9]*' | sort -n | tail -n 1)
    mkdir "$store/logs/$((${last:-0} + 1))" && echo "$((${last:-0} + 1))"
}

live_number() { (cd -P "$prefix" 2>/dev/null && basename "$PWD"); }

# Moving a link of the prefix's own name into the prefix's folder is one atomic rename.
point_to() {
    rm -rf "$store/link.partial" && mkdir "$store/link.partial" &&
        ln -s "${store##*/}/$1" "$store/link.partial/${prefix##*/}" &&
        echo "$(date +%s) $1" >>"$store/history" &&
        mv -f "$store/link.partial/${prefix##*/}" "${prefix%/*}/" && rmdir "$store/link.partial"
}
