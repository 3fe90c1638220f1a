#!/bin/sh
# Runs gcc or g++ with our flags first. With the general cures, no warning is an error.
_bin='' _name='' _program='' _flags='' _cured='' _queue='' _mode=''
[ -x "$_program" ] || _program=$("$_bin/find-program" "$_name") || exit
[ -z "$_cured" ] || for argument; do
    shift
    case $argument in
        -Werror | -Werror[=-]* | -pedantic-errors | --pedantic-errors) ;;
        *) set -- "$@" "$argument" ;;
    esac
done
# A user's own rock looks in the prefix first, and not in the generation that it was built with.
case ${TORCH_LIBRARIES:+ $* } in
    *" -shared "*) set -- "-Wl,-rpath,$TORCH_LIBRARIES${LD_RUN_PATH:+:$LD_RUN_PATH}" "$@" ;;
esac
eval "set -- $_flags \"\$@\""
exec ${_queue:+"$_bin/turn" "$_mode"} "$_program" "$@"
