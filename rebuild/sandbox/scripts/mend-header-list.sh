#!/bin/sh
# Runs nvcc for ccache. nvcc lists the names in #line directives among a file's headers, and
# ccache keeps no result if one of those is no file. Upstream's generic headers are full of them.
# It also puts a space before the colon, and ccache 4.2 then takes the object for a header.
_queue=''
[ -z "$_queue" ] || echo "missed $REBUILD_TURN" >"$_queue/requests"
"$@" || exit
for argument; do
    [ "$previous" != -o ] || list=${argument%.*}.d
    previous=$argument
done
[ -f "$list" ] || exit 0
while read -r name rest || [ -n "$name" ]; do
    case $rest in :*) name=$name: rest=${rest#:} ;; esac
    case $name in /* | *[:\\]) ;; *) [ -e "$name" ] || name= ;; esac
    printf ' %s %s\n' "$name" "$rest"
done <"$list" >"$list.mended" && mv "$list.mended" "$list"
