# Makes the archive that has arrived a generation in the node's own store, not yet live.
bundle=$store/$incoming
trap 'rm -rf "$bundle" "$bundle.d"' EXIT
trap 'exit 1' HUP INT TERM
digest_tool=$(sha256)
found=$($digest_tool <"$bundle" 2>/dev/null)
case $found in
    *"$checksum"*) ;;
    '') fail "the bundle cannot be checked: no sha256sum and no openssl" ;;
    *) fail "the bundle arrived damaged: its checksum does not match" ;;
esac
# A new store gets the modes of the install that is here.
[ -s "$store/format" ] || [ -z "$live_mode" ] || chmod "$live_mode" "$store"
[ -s "$store/format" ] || echo 1 >"$store/format"
[ "$(cat "$store/format")" = 1 ] || fail "$store was made by a later release"
[ -s "$store/.gitignore" ] || echo '*' >"$store/.gitignore"
if [ ! -L "$prefix" ] && [ -e "$prefix" ] && ! rmdir "$prefix" 2>/dev/null; then
    [ -e "$prefix/bin/luajit" ] || [ -e "$prefix/bin/lua" ] || fail "$prefix is not a Torch7 install"
    [ ! -d "$prefix/conda-meta" ] || fail "$prefix is a conda environment; never adopted"
fi
if [ -L "$prefix" ] && there=$(cd -P "$prefix" 2>/dev/null && pwd); then
    [ "${there%/*}" = "$(cd -P "$store" && pwd)" ] ||
        fail "$prefix is a link to $there, which would have no way back; move that folder into the link's place"
fi

number=$(allocate) || fail "cannot write in $store"
new=$store/$number
tree=$bundle.d/files
extract() {
    if [ -n "$compressed" ]; then gzip -dc <"$bundle" | tar -xf - files; else tar -xf "$bundle" files; fi
}
mkdir "$bundle.d" && trouble=$(cd "$bundle.d" && extract 2>&1) && mv "$tree/$assembly" "$bundle.d/assembly" ||
    fail "cannot unpack the bundle: $trouble"

# share GENERATION FOLDER ./FILE...: these are stored once, for both generations.
share() {
    from=$store/$1/$2 to=$tree/$2
    shift 2
    mkdir -p "$to" && (cd "$from" && ln "$@" "$to/" 2>/dev/null) && return
    # Some filesystems have no hard links, and none may be made to another user's file.
    for file; do
        [ -e "$to/$file" ] || cp -p "$from/$file" "$to/$file" || fail "cannot copy $from/$file"
    done
}

# patch_file GENERATION FILE DIGEST [old|new START LENGTH]...: only the new pieces were sent.
patch_file() {
    earlier=$store/$1/$2 file=$tree/$2 digest=$3 whole=$bundle.d/patched
    shift 3
    while [ $# -gt 0 ]; do
        if [ "$1" = old ]; then from=$earlier; else from=$file; fi
        tail -c "+$(($2 + 1))" "$from" 2>/dev/null | head -c "$3"
        shift 3
    done >"$whole"
    case $($digest_tool <"$whole") in
        "$digest"*) ;;
        *) fail "$earlier changed during the deployment, or the disk is full" ;;
    esac
    chmod "$(stat -c %a "$file")" "$whole" && touch -r "$file" "$whole" && mv -f "$whole" "$file" ||
        fail "cannot write $file"
}

# The prefix is the same everywhere, and holds no character that means anything to sed but dots.
old=$(printf %s "$built_at" | sed 's/\./\\./g')
relocate() {
    [ "$built_at" != "$new" ] || return 0
    sed -e "s|$old\\([^0-9]\\)|$new\\1|g" -e "s|$old\$|$new|" "$tree/$1" >"$bundle.d/text" &&
        chmod u+w "$tree/$1" && cat "$bundle.d/text" >"$tree/$1" || fail "cannot relocate $1"
}

# shellcheck disable=SC1090 # It comes with the bundle.
. "$bundle.d/assembly"
[ ! -d "$prefix" ] ||
    find "$tree" \( -type d -o -links 1 \) -exec chgrp -h "$(stat -L -c %g "$prefix")" {} + 2>/dev/null
: >"$tree/.rebuild/unfinished" && echo "$number" >"$store/$staged" && mv "$tree" "$new" ||
    fail "cannot write in $store"
