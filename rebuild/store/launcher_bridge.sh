# prefer_bridge VARIABLE VALUE LIBRARY VERSION BINDINGS
# Bindings open what their variable names, and other programs want it to name a folder or a later
# version. It stays if it names the version that our bridge stands in for, as the soname tells, or
# if the bindings want another one. Bindings outside the install may want any bridge's version.
prefer_bridge() {
    [ -e "$root/lib/$3.so.$4" ] || return 0
    [ -f "$2" ] && grep -qsF -- "$3.so.$4" "$2" && return
    [ -f "$2" ] && [ ! -e "$root/$5" ] &&
        [ -f "$root/lib/$(grep -aos -- "$3\.so\.[0-9]" "$2" | head -n 1)" ] && return
    grep -qs "$3\.so\.[^$4]" "$root/$5" || unset "$1"
}
