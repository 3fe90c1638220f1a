#!/bin/sh
# Written by rebuild. luarocks 3.13 keeps LUA_LIBDIR only when it comes as an argument.
_root='' _main=''
exec "$_root/bin/luajit" "$_main" "$@" "LUA_LIBDIR=$_root/lib"
