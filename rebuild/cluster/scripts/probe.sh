# Tells of the node's GPUs, and of the install that it sees. Changes nothing.
say "machine $(uname -m)"
say "glibc $(getconf GNU_LIBC_VERSION 2>/dev/null)"
rows=
if command -v nvidia-smi >/dev/null 2>&1; then
    rows=$(nvidia-smi "--query-gpu=$new_query" --format=csv,noheader 2>&1)
    case $rows in
        *'not a valid field'*) rows=$(nvidia-smi "--query-gpu=$old_query" --format=csv,noheader 2>&1) ;;
    esac
    printf '%s\n' "$rows" | say_each smi
fi
# A job with no GPU of its own, or a node with a broken driver, still sees the bus.
for slot in /sys/bus/pci/devices/*; do
    read -r vendor 2>/dev/null <"$slot/vendor" && [ "$vendor" = 0x10de ] || continue
    read -r class <"$slot/class" && read -r device <"$slot/device" || continue
    case $class in 0x0300* | 0x0302*) say "pci ${slot##*/} $device" ;; esac
done
for card in /proc/driver/nvidia/gpus/*; do
    [ ! -r "$card/information" ] || say "model ${card##*/} $(sed -n 's/^Model://p' "$card/information")"
done
[ ! -r /proc/driver/nvidia/version ] || say "module $(head -n 1 /proc/driver/nvidia/version)"
device_files=
if [ -e /dev/nvidiactl ] || [ -e /dev/dxg ]; then device_files=yes; fi
say "device-files $device_files"
! shares_store || say "shares-store yes"
[ -z "$prefix" ] || say "live-id $(id_of "$prefix")"
# Only the generation that is being checked counts, if there is one.
if [ -n "$prefix" ] && here=$(cd -P "$root" 2>/dev/null && pwd); then
    changes_in "$here" | say_each changed
fi
# shellcheck disable=SC2012 # Only the checksum counts.
say_listing() { say "listing $(cd -P "$root" 2>/dev/null && ls -AinR 2>&1 | cksum)"; }
