#!/bin/sh
# make's shell. Makefiles name the toolkit by the path that it had on their author's machine.
_nvcc='' _headers='' _libraries=''
for argument; do
    shift
    case $argument in */nvcc* | */usr/local/cuda*)
        argument=$(printf '%s\n' "$argument" | sed -E -e "s#[^[:space:]\"'=;(]*/bin/nvcc#$_nvcc#g" \
            -e "s#/usr/local/cuda[^/[:space:]]*/include#$_headers#g" \
            -e "s#/usr/local/cuda[^/[:space:]]*/lib(64)?#$_libraries#g") ;;
    esac
    set -- "$@" "$argument"
done
[ ! -x /bin/bash ] || exec /bin/bash --posix "$@"
exec /bin/sh "$@"
