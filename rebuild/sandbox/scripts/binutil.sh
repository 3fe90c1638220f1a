#!/bin/sh
# A fetched compiler brings its own ar and strip, and the machine may have none.
_compiler='' _name='' _system_path=''
PATH=$_system_path
exec "$("$_compiler" "-print-prog-name=$_name")" "$@"
