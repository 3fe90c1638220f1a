#!/bin/sh
# find-program NAME [SPARE]: a build by hand may come long after, or on another machine.
_cured='' _system_path=''
if [ -n "$_cured" ]; then
    [ ! -x "$2" ] || { printf '%s\n' "$2" && exit; }
    PATH=${TORCH_USERS_PATH:+$TORCH_USERS_PATH:}$_system_path command -v "$1" && exit
fi
echo "$1 is gone, or not yours to run. Put one on PATH, or use 'rebuild exec'." >&2
exit 127
