# The node's side of a store. It keeps the same files as rebuild.store does.
allocate() {
    mkdir -p "$store/logs" || return
    last=$( (ls "$store" && ls "$store/logs") | grep -x '[0-9][0-9]*' | sort -n | tail -n 1)
    mkdir "$store/logs/$((${last:-0} + 1))" && echo "$((${last:-0} + 1))"
}

live_number() { (cd -P "$prefix" 2>/dev/null && basename "$PWD"); }

# The generations that can be made live, the newest first.
finished() {
    # shellcheck disable=SC2010 # Only numbers pass.
    for number in $(ls "$store" 2>/dev/null | grep -x '[0-9][0-9]*' | sort -rn); do
        [ -L "$store/$number" ] || [ ! -d "$store/$number/bin" ] ||
            [ -e "$store/$number/.rebuild/unfinished" ] || echo "$number"
    done
}

has_mount() {
    place=$(cd -P "$1" && pwd) awk '{ gsub(/\\040/, " ", $5) }
        index($5 "/", ENVIRON["place"] "/") == 1 { found = 1 } END { exit !found }' /proc/self/mountinfo
}

# Never the live generation, and nothing with a mount in it. Files keep their modes: they are shared.
remove_tree() {
    [ ! "$1" -ef "$prefix" ] && ! has_mount "$1" &&
        find "$1" -xdev -type d ! -perm -700 -exec chmod u+rwx {} \; && find "$1" -xdev -delete
}

sha256() {
    if command -v sha256sum >/dev/null 2>&1; then echo sha256sum; else echo openssl dgst -sha256 -r; fi
}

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
