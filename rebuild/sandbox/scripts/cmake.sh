#!/bin/sh
# Every configure step gets the definitions, and fails unless the command $_gate passes.
_bin='' _program='' _spare='' _definitions='' _gate='' _queue='' _client='' _failure_mark=''
[ -x "$_program" ] || _program=$("$_bin/find-program" cmake "$_spare") || exit
case $1 in -E | -P | --build | --install | --version | --help*) exec "$_program" "$@" ;; esac
# Its trials take no turns, or it would wait behind all the files of another package.
export REBUILD_TURN=configuring
eval "set -- \"\$@\" $_definitions"
if "$_program" -Wno-dev -Wno-deprecated --no-warn-unused-cli "$@" && eval "$_gate"; then
    [ -z "$_queue" ] || { rm -f "$_failure_mark"; echo "configured $_client" >"$_queue/requests"; }
else
    # Some rockspecs go on after a failure.
    rm -f Makefile
    [ -z "$_queue" ] || : >"$_failure_mark"
    exit 1
fi
