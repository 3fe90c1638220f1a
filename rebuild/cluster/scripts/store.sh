# The node's side of a store. It keeps the same files as rebuild.store does.
allocate() {
    mkdir -p "$store/logs" || return
    last=$( (ls "$store" && ls "$store/logs") | grep -x '[0-9][0-9]*' | sort -n | tail -n 1)
    mkdir "$store/logs/$((${last:-0} + 1))" && echo "$((${last:-0} + 1))"
}

live_number() { (cd -P "$prefix" 2>/dev/null && basename "$PWD"); }

# Moving a link of the prefix's own name into the prefix's folder is one atomic rename.
point_to() {
    scratch=${prefix%/*}/.${prefix##*/}.links.partial
    rm -f "$scratch/${prefix##*/}" && mkdir -p "$scratch" &&
        ln -s "${store##*/}/$1" "$scratch/${prefix##*/}" &&
        echo "$(date +%s) $1" >>"$store/history" &&
        mv -f "$scratch/${prefix##*/}" "${prefix%/*}/" && rmdir "$scratch"
}

# What is added gets the modes of the install that is here, whatever this login's umask is.
if live_mode=$(stat -L -c %a "$prefix" 2>/dev/null); then
    umask "$(printf %o $((~0$live_mode & 077)))"
fi
