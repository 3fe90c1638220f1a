#!/bin/sh
# Written by rebuild. Finds a toolkit that can stand in for the install's, makes a copy of the
# build environment with that toolkit's paths, and prints the path of that copy's `run`.
_folder='' _version='' _codes='' _mark_old_paths=''
fetched=${XDG_DATA_HOME:-$HOME/.local/share}/rebuild/toolchains
copies=${XDG_CACHE_HOME:-$HOME/.cache}/rebuild/exec
# In a cache that others can write to, a copy may be of their making.
open=$(find -H "${copies%/*}" "$copies" -prune \( ! -user "$(id -u)" -o -perm /022 \) 2>/dev/null)
[ -z "$open" ] || copies=$HOME/.cache/rebuild-private/exec

# Rockspecs paste paths into commands unquoted, and so does this script.
is_plain() { case $1 in *[!A-Za-z0-9./+@~_-]*) return 1 ;; esac; }

fits() {
    nvcc=$(readlink -f "$1") && [ -x "$nvcc" ] && is_plain "$nvcc" || return
    case $("$nvcc" --version) in *"release "$2,*) ;; *) return 1 ;; esac
    known=$("$nvcc" --help)
    for code in $_codes; do
        case $known in *"'sm_$code'"*) ;; *) return 1 ;; esac
    done
    for root in "${nvcc%/bin/nvcc}" "${nvcc%/bin/nvcc}"/targets/*-linux; do
        [ ! -f "$root/include/cuda_runtime.h" ] || return 0
    done
    return 1
}

find_one() {
    for release in "$_version" "${_version%%.*}.*"; do
        for place in "$CUDA_HOME/bin/nvcc" "$CUDA_PATH/bin/nvcc" "$(command -v nvcc)" \
            /usr/local/cuda*/bin/nvcc /opt/cuda*/bin/nvcc "$fetched"/cuda-*/bin/nvcc; do
            fits "$place" "$release" 2>/dev/null && return
        done
    done
}

find_one || exit
libraries=$root/lib64
[ -d "$libraries" ] || libraries=$root/lib
if ! is_plain "$copies" || ! mkdir -p "$copies" 2>/dev/null; then
    echo "Cannot use $nvcc: set XDG_CACHE_HOME to a folder of yours with a plain name." >&2
    exit 1
fi
copy=$copies/other-toolkit-$(echo "$nvcc" | cat - "$_folder/run" "$_folder/bin/nvcc" | cksum | tr ' ' -)
# Only the scripts' values change. Marks stand in between, since a new path may hold an old one.
for file in $(cd "$_folder" && find bin -type f) run; do
    [ ! -x "$copy/$file" ] || continue
    mkdir -p "$(dirname "$copy/$file")" &&
        sed -e '/^_[a-z_]*=/!b' -e "$_mark_old_paths" -e "s|%bin%|$copy/bin|g; s|%nvcc%|$nvcc|g" \
            -e "s|%libraries%|$libraries|g; s|%root%|$root|g" "$_folder/$file" >"$copy/$file.$$" &&
        chmod +x "$copy/$file.$$" && mv "$copy/$file.$$" "$copy/$file" || exit
done
echo "$copy/run"
