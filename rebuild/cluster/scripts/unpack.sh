# Makes the bundle that has arrived a generation in the node's own store, not yet live.
bundle=$store/$incoming
trap 'rm -rf "$bundle" "$bundle.d"' EXIT
trap 'exit 1' HUP INT TERM
found=$(sha256sum <"$bundle" || openssl dgst -sha256 <"$bundle") 2>/dev/null
case $found in
    *"$checksum"*) ;;
    '') fail "the bundle cannot be checked: no sha256sum and no openssl" ;;
    *) fail "the bundle arrived damaged: its checksum does not match" ;;
esac
# The first bundle made the store, under the login's umask.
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
mkdir "$bundle.d" && trouble=$(cd "$bundle.d" && tar -xf "$bundle" files 2>&1) &&
    : >"$bundle.d/files/.rebuild/unfinished" && mv "$bundle.d/files" "$new" ||
    fail "cannot unpack the bundle: $trouble"
[ ! -d "$prefix" ] || chgrp -hR "$(stat -L -c %g "$prefix")" "$new" 2>/dev/null
echo "$number" >"$store/$staged"

# The prefix is the same everywhere, and holds no character that means anything to sed but dots.
old=$(printf %s "$built_at" | sed 's/\./\\./g')
relocate() {
    [ "$built_at" != "$new" ] || return 0
    sed -e "s|$old\\([^0-9]\\)|$new\\1|g" -e "s|$old\$|$new|" "$new/$1" >"$bundle.d/text" &&
        chmod u+w "$new/$1" && cat "$bundle.d/text" >"$new/$1" || fail "cannot relocate $1"
}
