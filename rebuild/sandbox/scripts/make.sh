#!/bin/sh
# Puts our number of jobs in place of the rockspec's.
_bin='' _program='' _cured='' _shell='' _queue='' _jobs=''
[ -x "$_program" ] || _program=$("$_bin/find-program" make) || exit
# Only what CMake wrote is sure to bear several jobs.
[ -z "$_cured" ] || [ -e CMakeCache.txt ] || exec "$_program" ${_shell:+"SHELL=$_shell"} "$@"
[ -n "$_queue" ] && [ -z "$MAKELEVEL" ] || exec "$_program" "$@"
after_j=
for argument; do
    shift
    case $after_j$argument in
        -j | --jobs) after_j=: && continue ;;
        -j[0-9]* | --jobs=* | :[0-9]*) ;;
        *) set -- "$@" "$argument" ;;
    esac
    after_j=
done
exec "$_program" "-j$_jobs" "$@"
