#%Module1.0
# Written by rebuild, for Lmod and Environment Modules. It follows every switch and rollback.
set prefix {}
proc ModulesHelp { } {
    global prefix
    puts stderr "Lua Torch7, installed in $prefix. It provides th, luajit and luarocks."
    puts stderr "To see which GPUs it is built for, run: rebuild generations --prefix $prefix"
}
module-whatis "Torch7 in $prefix"
conflict torch7
setenv TORCH_PREFIX $prefix
prepend-path PATH $prefix/bin
