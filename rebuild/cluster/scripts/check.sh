# Follows probe.sh. Defines how a check is run in the generation $root; the checks come after.
[ "$root" != staged ] || root=$store/$(cat "$store/$staged" 2>/dev/null || echo none)
root=$(cd -P "$root" 2>/dev/null && pwd) || fail "there is no install at $prefix"
say "id $(id_of "$root")"
say_size() { say "size $1 $(wc -c 2>/dev/null <"$root/$1")"; }

# check NUMBER DEVICE [VARIABLE=VALUE...], with the Lua on standard input.
check() {
    say "check $1 $2"
    shift 2
    if [ ! -e "$root/libexec/$interpreter" ]; then
        set -- "$@" "LUA_PATH=$root/share/lua/$lua/?.lua;$root/share/lua/$lua/?/init.lua" \
            "LUA_CPATH=$root/lib/lua/$lua/?.so;$root/lib/?.so" "LD_LIBRARY_PATH=$root/lib:$LD_LIBRARY_PATH"
    fi
    env -i PATH=/usr/local/bin:/usr/bin:/bin HOME=/nonexistent TERM=dumb "REBUILD_ROOT=$root" "$@" \
        "$root/bin/$interpreter" - 2>&1
    say "status $?"
}

# The cards that the job was given, else the first of each model.
if [ -z "$device_files" ]; then
    devices=
elif [ -n "${CUDA_VISIBLE_DEVICES+set}" ]; then
    devices=$(printf %s "$CUDA_VISIBLE_DEVICES" | tr , ' ')
else
    devices=$(printf '%s\n' "$rows" | awk -F ', ' '$1 ~ /^[0-9]+$/ && !seen[$2]++ { print $1 }')
fi

check_on_gpus() {
    code=$(cat)
    for device in $devices; do
        printf '%s\n' "$code" | check "$1" "$device" "CUDA_VISIBLE_DEVICES=$device" \
            CUDA_DEVICE_ORDER=PCI_BUS_ID "HOME=$HOME" "LD_LIBRARY_PATH=$LD_LIBRARY_PATH"
    done
}
