#!/bin/sh
# Runs nvcc with our flags, targets and host compiler. A target that CMake gives too does no harm.
_bin='' _program='' _flags='' _cured='' _queue='' _ccache=''
_targets='' _oldest='' _host='' _host_level='' _dialects=''
# A rock may go on without CUDA, so this is where to say that no toolkit is within reach.
[ -z "$TORCH_NO_TOOLKIT" ] || { printf '%s\n' "$TORCH_NO_TOOLKIT" >&2; exit 127; }
[ -x "$_program" ] || _program=$("$_bin/find-program" nvcc) || exit

# The general cures drop what the rock asks for in their place. A value shares its option's fate.
is_value=
[ -z "$_cured" ] || for argument; do
    shift
    [ -n "$is_value" ] || case ${argument%%=*} in
        -arch | -code | -gencode | --gpu-architecture | --gpu-code | --generate-code) fate=drop ;;
        -ccbin | --compiler-bindir | -Werror | --Werror) fate=drop ;;
        -std | --std) fate=$_dialects ;;
        -X* | --*-options) fate=keep ;;
        *) fate= ;;
    esac
    case $is_value:$argument in yes:* | *=*) is_value= ;; *) is_value=${fate:+yes} ;; esac
    [ "$fate" = drop ] || set -- "$@" "$argument"
done
# These outputs are for one architecture.
[ -z "$_cured" ] || case " $* " in
    *" -ptx "* | *" --ptx "* | *" -cubin "* | *" --cubin "* | *" -E "*) _targets=$_oldest ;;
esac

_source= previous=
for argument; do
    shift
    case $argument in
        *.cu) _source=$argument ;;
        # FindCUDA preprocesses each file once more to list its headers, for a rebuild that never
        # comes in a sandbox. With an empty list, `make install` would compile everything again.
        *.NVCC-depend) [ -z "$_queue" ] || { echo "object : $_source" >"$argument" && exit; } ;;
        # nvcc's own -O is for the host alone, and would overrule ours.
        -O[0-3]) case $previous in -X*) ;; *) [ -z "$_host_level" ] || continue ;; esac ;;
    esac
    set -- "$@" "$argument"
    previous=$argument
done
[ -z "$_cured$_source" ] || eval "set -- \"\$@\" $_targets"
[ -z "$_source" ] || set -- "$@" ${_host_level:+-Xcompiler "$_host_level"}
case " $* " in *" -ccbin"*) ;; *) set -- -ccbin "$_host" "$@" ;; esac
case " $* " in *" -c "*) set -- "$@" ${_ccache:+-MD} ;; esac
eval "set -- $_flags \"\$@\""
mode=${_ccache:+ccache}
exec ${_queue:+"$_bin/turn" "${mode:-plain}"} ${_ccache:+"$_ccache"} "$_program" "$@"
