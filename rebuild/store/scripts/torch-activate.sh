# Written by rebuild. Source this file to use Torch7; it follows every switch and rollback.
_torch_bin='' _torch_path='' _torch_cpath=''
export PATH="$_torch_bin:$PATH"
export LUA_PATH="$_torch_path;${LUA_PATH:-;}"
export LUA_CPATH="$_torch_cpath;${LUA_CPATH:-;}"
unset _torch_bin _torch_path _torch_cpath
