# Locks a node's own store. sh cannot take the fcntl lock of rebuild.system.lock, and no process
# stays between two steps, so it writes a lease that each step renews. Each side takes its own kind
# first and then looks for the other.
lease=$store/lock.lease

# Sets $lessee, unless the lease has run out. Its line is: UNIX-TIME SECONDS MACHINE.
is_leased() {
    read -r since seconds lessee 2>/dev/null <"$lease" || return
    case $since$seconds in '' | 0* | *[!0-9]*) return 1 ;; esac
    age=$(($(date +%s) - since))
    [ "${age#-}" -lt "${seconds:-0}" ]
}

# Some filesystems give /proc/locks another device than stat, and a container another process id.
is_locked_by_a_process() {
    file=$(stat -c '%d %i' "$store/lock" 2>/dev/null) || return
    read -r _ process _ 2>/dev/null <"$store/lock"
    device=${file% *}
    device=$(printf %02x:%02x $((device >> 8 & 4095)) $((device & 255 | device >> 12 & 1048320)))
    awk -v device="$device" -v inode=":${file#* }" -v process="$process" '
        $2 == "POSIX" && ($6 == device inode || $5 == process && $6 ~ inode "$") { found = 1 }
        END { exit !found }' /proc/locks 2>/dev/null
}

# A lease of $machine is ours: that machine runs one deployment of a prefix at a time.
other_holder() {
    if is_leased && [ "$lessee" != "$machine" ]; then
        echo "a deployment from $lessee; if that was killed, delete $lease"
    elif is_locked_by_a_process; then
        cat "$store/lock"
    else
        return 1
    fi
}

unlock() { if is_leased && [ "$lessee" = "$machine" ]; then rm -f "$lease"; fi; }

# A full disk takes no lease, and must not stop a rollback or gc.
lock() {
    line="$(date +%s) $lease_seconds $machine"
    if ! is_leased; then
        rm -f "$lease"
        (mkdir -p "$store" && set -C && printf '%s\n' "$line" >"$lease")
    elif [ "$lessee" = "$machine" ]; then
        printf '%s\n' "$line" >"$lease.partial" && mv -f "$lease.partial" "$lease"
    fi 2>/dev/null
    holder=$(other_holder) || return 0
    unlock
    fail "$prefix is locked by $holder"
}
