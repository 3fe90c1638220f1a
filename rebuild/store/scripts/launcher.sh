#!/bin/sh
# Written by rebuild. Starts the interpreter with this generation first in its search paths.
_root='' _prefix='' _store='' _name='' _lua='' _path='' _cpath='' _jit_cache='' _bridges=''

# Appends the user's entries in $2 to $1. Those in the prefix, or in another generation,
# then lead into this one.
extend() {
    _result=$1
    set -f
    IFS=';'
    for _entry in $2; do
        case $_entry in
            '') continue ;;
            "$_root"/*) ;;
            "$_prefix"/*) _entry=$_root/${_entry#"$_prefix"/} ;;
            "$_store"/*) _entry=${_entry#"$_store"/} && _entry=$_root/${_entry#*/} ;;
        esac
        case ";$_result;" in *";$_entry;"*) ;; *) _result="$_result;$_entry" ;; esac
    done
}

# prefer_bridge VARIABLE LIBRARY VERSION BINDINGS
# Bindings open what their variable names, and other programs want it to name a folder or a later
# version. It stays if it names the version that our bridge stands in for, as the soname tells, or
# if the bindings want another one. Bindings outside the install may want any bridge's version.
prefer_bridge() {
    eval "set -- \"\$@\" \${$1+\"\$$1\"}"
    [ $# = 5 ] && [ -e "$_root/lib/$2.so.$3" ] || return 0
    [ -f "$5" ] && grep -qsF -- "$2.so.$3" "$5" && return
    [ -f "$5" ] && [ ! -e "$_root/share/lua/$_lua/$4" ] &&
        [ -f "$_root/lib/$(grep -aos -- "$2\.so\.[0-9]" "$5" | head -n 1)" ] && return
    grep -qs "$2\.so\.[^$3]" "$_root/share/lua/$_lua/$4" || unset "$1"
}

# Then come the user's own rocks, but not in rebuild's checks, which set REBUILD_ROOT. /usr/local
# stands in for the interpreter's built-in path, which names the prefix it was built for.
_own= _modules=share/lua/$_lua _libraries=lib/lua/$_lua _suffix=${_lua%.*}_${_lua#*.}
if [ -z "$REBUILD_ROOT" ] && [ -d "$HOME/.luarocks" ]; then
    case $HOME in *[\;?]*) ;; /*) _own=$HOME/.luarocks ;; esac
fi
eval "LUA_PATH=\${LUA_PATH_$_suffix-\$LUA_PATH} LUA_CPATH=\${LUA_CPATH_$_suffix-\$LUA_CPATH}"
unset "LUA_PATH_$_suffix" "LUA_CPATH_$_suffix"
LUA_PATH="$LUA_PATH;./?.lua;./?/init.lua" LUA_CPATH="$LUA_CPATH;./?.so"
for _tree in ${_own:+"$_own"} /usr/local; do
    LUA_PATH="$LUA_PATH;$_tree/$_modules/?.lua;$_tree/$_modules/?/init.lua"
    LUA_CPATH="$LUA_CPATH;$_tree/$_libraries/?.so"
done
extend "$_path" "$LUA_PATH"
export LUA_PATH="$_result"
extend "$_cpath" "$LUA_CPATH"
export LUA_CPATH="$_result"

[ ! -d "$_root/libexec/programs" ] || export PATH="$_root/libexec/programs:$PATH"
[ ! -d "$_root/libexec/run-time" ] || export PATH="$PATH:$_root/libexec/run-time"
[ -z "$_jit_cache" ] || export CUDA_CACHE_MAXSIZE="${CUDA_CACHE_MAXSIZE:-$_jit_cache}"
eval "$_bridges"
exec "$_root/libexec/$_name" "$@"
