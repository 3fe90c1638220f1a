#!/bin/sh
# Written by rebuild. The original has its data around it; other machines have only the copy.
_original='' _copy=''
[ ! -x "$_original" ] || exec "$_original" "$@"
exec "${0%/*}/$_copy" "$@"
