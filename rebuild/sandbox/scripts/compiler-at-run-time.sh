#!/bin/sh
# For rocks that run gcc on a header as they load, on a machine that has none.
_preprocessed='' _compiler=''
for header; do :; done
case " ${0##*/} $* " in
    " cpp "* | *" -E "*)
        for kept in "$_preprocessed"/*/"${header##*/}"; do
            [ -f "$kept" ] || continue
            case " $* " in *" -P "*) exec sed '/^# /d' "$kept" ;; *) exec cat "$kept" ;; esac
        done ;;
esac
[ "${0##*/}" != cpp ] || set -- -E "$@"
[ ! -x "$_compiler" ] || exec "$_compiler" "$@"
echo "$0: this machine has no C compiler, and a rock needs one" >&2
exit 127
