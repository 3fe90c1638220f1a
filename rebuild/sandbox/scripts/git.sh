#!/bin/sh
# git itself rewrites the URLs of submodules; an argument is rewritten before the user's own rules.
_bin=''
_program=$("$_bin/find-program" git) || exit
for argument; do
    shift
    case $argument in git://*) argument=https://${argument#git://} ;; esac
    set -- "$@" "$argument"
done
exec "$_program" -c url.https://.insteadOf=git:// "$@"
