#!/bin/sh
# Puts our number of jobs in place of the rockspec's.
_bin='' _program='' _cured='' _shell='' _queue='' _jobs='' _has_slow_files=''
[ -x "$_program" ] || _program=$("$_bin/find-program" make) || exit
# Only what CMake wrote is sure to bear several jobs. Any other rock must ask for them.
only_if_asked=$MAKELEVEL
if [ -n "$_cured" ] && [ ! -e CMakeCache.txt ]; then
    only_if_asked=yes
    set -- ${_shell:+"SHELL=$_shell"} "$@"
fi
# gcc runs make for a link, with the cores of its turn, and CMake runs it for its trials.
[ -n "$_queue" ] && [ -z "$REBUILD_TURN" ] || exec "$_program" "$@"
# An added rock's Makefile may itself ask for any number of jobs.
[ -z "$_cured" ] || export MAKE=make

asked= after_j= only_one=
for argument; do
    shift
    case $after_j$argument in
        -j | --jobs) asked=yes after_j=: && continue ;;
        -j1 | --jobs=1 | :1) asked= only_one=-j1 ;;
        -j[0-9]* | --jobs=* | :[0-9]*) asked=yes ;;
        :-j* | :--jobs*) ;;
        *) set -- "$@" "$argument" ;;
    esac
    after_j=
done
[ -z "$only_if_asked" ] || [ -n "$asked" ] || exec "$_program" ${only_one:+"$only_one"} "$@"
[ -z "$MAKELEVEL" ] || exec "$_program" "-j$_jobs" "$@"

if [ -n "$_has_slow_files" ]; then
    "$_bin/slow-first" >"$_bin/slow-first.make"
    # Any other Makefile keeps its own order, so the job server gets more files to choose from.
    [ -s "$_bin/slow-first.make" ] || _jobs=$((_jobs * 2))
    MAKEFILES="$_bin/slow-first.make $MAKEFILES" exec "$_program" "-j$_jobs" "$@"
fi
# All other packages share one set of make's own job slots. make 4.2 renamed the option.
MAKEFLAGS="$MAKEFLAGS -j --jobserver-fds=7,8 --jobserver-auth=7,8" \
    exec "$_program" "$@" 7<>"$_queue/slots" 8<>"$_queue/slots"
