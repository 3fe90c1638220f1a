#!/bin/sh
# turn lto|plain COMMAND...: runs a compiler when the job server has room for it.
_queue='' _client=''
mode=$1
shift
# nvcc calls the host's compiler within its own turn, and CMake's trials are over in a moment.
case $REBUILD_TURN$PWD in yes* | */CMakeFiles/CMake[ST]* | */CompilerId*) exec "$@" ;; esac
kind=link file=
for argument; do
    case $argument in
        -c | -S | -E | -M | -MM) kind=compile ;;
        -*) ;;
        *.c | *.cc | *.cpp | *.cxx | *.cu | *.S) file=${argument##*/} ;;
        *.o | *.a | @*) file=${file:-objects} ;;
    esac
done
export REBUILD_TURN=yes
[ -n "$file" ] || exec "$@"
[ "$mode$kind" != ltolink ] || kind=parallel-link
mkfifo "$_queue/$$" && exec 9<>"$_queue/$$" || exit
printf '%s\n' "wants $_client $$ $kind $file" >"$_queue/requests"
read -r cores <&9
exec 9<&-
[ "$cores" != 0 ] || { echo "$file: not compiled, after an earlier failure" >&2; exit 1; }
[ "$mode" != lto ] || set -- "$@" "-flto=$cores"
"$@"
status=$?
echo "done $_client $$" >"$_queue/requests"
exit $status
