#!/bin/sh
# Written by rebuild. Runs a command with this install's tools and targets, and the general cures.
_folder='' _nvcc='' _advice='' _search_paths='' _variables=''
[ -z "$TORCH_BUILD_ENVIRONMENT" ] || exec "$@"
export TORCH_NO_TOOLKIT=
# A rock that needs no toolkit builds without one.
if [ -n "$_nvcc" ] && [ ! -x "$_nvcc" ]; then
    _other=$("$_folder/other-toolkit") && [ "$_other" != "$0" ] && exec "$_other" "$@"
    TORCH_NO_TOOLKIT=$_advice
fi
export TORCH_BUILD_ENVIRONMENT=yes
# Where tools are looked for when the install's own are out of reach.
export TORCH_USERS_PATH="${TORCH_USERS_PATH-$PATH}"

# in_front [VARIABLE FOLDER]...: gcc stops at a folder that it may not enter, so those are left out.
in_front() {
    while [ $# -gt 0 ]; do
        [ ! -x "$2" ] || eval "export $1=\"\$2\${$1:+:\$$1}\""
        shift 2
    done
}
eval "in_front $_search_paths"
eval "export $_variables"
[ -n "$TORCH_NO_TOOLKIT" ] || exec "$@"
"$@" && exit
status=$?
printf '%s\n' "$TORCH_NO_TOOLKIT" >&2
exit $status
