#!/bin/sh
# turn lto|ccache|plain COMMAND...: runs a compiler when the job server has room for it.
_queue='' _client=''
mode=$1
shift
# nvcc calls the host's compiler within its own turn, and CMake's trials are over in a moment.
[ -z "$REBUILD_TURN" ] || exec "$@"
kind=link file=
for argument; do
    case $argument in
        -c | -S | -E | -M | -MM) kind=compile ;;
        -*) ;;
        *.c | *.cc | *.cpp | *.cxx | *.cu | *.S) file=${argument##*/} ;;
        *.o | *.a | @*) file=${file:-objects} ;;
    esac
done
export REBUILD_TURN="$_client $$"
[ -n "$file" ] || exec "$@"
case $mode$kind in ltolink) kind=parallel-link ;; ccachecompile) kind=ccache ;; esac
mkfifo "$_queue/$$" && exec 9<>"$_queue/$$" || exit
printf '%s\n' "wants $_client $$ $kind $file" >"$_queue/requests"
read -r cores <&9
[ "$cores" != 0 ] || { echo "$file: not compiled, after an earlier failure" >&2; exit 1; }
[ "$mode" != lto ] || set -- "$@" "-flto=$cores"
# The turn ends when this shell does. What the compiler leaves running must not prolong it.
"$@" 9<&-
exit
