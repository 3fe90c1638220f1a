#!/bin/sh
# Written by rebuild. What luarocks compiles gets the install's build environment.
_root='' _store_suffix='' _original='' _run='' _guarded=''
_builds= _own= _mode=--deps-mode=all
for _word; do
    case $_word in
        install | make | build) _builds=yes ;;
        --local) _own=yes ;;
        --deps-mode* | --nodeps) _mode= ;;
    esac
done
# Old READMEs ask for this. luarocks would delete the rock, and fail to build it without its recipe.
for _rock in $_guarded; do
    [ "$*" = "install $_rock" ] && "$_original" show "$_rock" >/dev/null 2>&1 || continue
    echo "$_rock is installed, and stays as it is. To build it again, run: rebuild $_rock --force" >&2
    exit 0
done
# A user's own rock depends on those of the install, and must follow its switches.
if [ -n "$_builds" ] && [ -n "$_own" ]; then
    export TORCH_LIBRARIES="${_root%"$_store_suffix"/*}/lib"
    set -- "$@" ${_mode:+"$_mode"}
fi
[ -z "$_builds" ] || [ ! -x "$_run" ] || exec "$_run" "$_original" "$@"
exec "$_original" "$@"
