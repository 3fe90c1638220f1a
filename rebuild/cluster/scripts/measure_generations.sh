# Tells what removing each generation in $going frees. du counts a shared file where it first meets it.
# shellcheck disable=SC2086 # The generations are numbers.
if [ -n "$going" ]; then
    staying=$(finished | grep -vxF "$(printf '%s\n' $going)")
    (cd "$store" && du -skx $staying $going 2>/dev/null) | say_each kilobytes
fi
