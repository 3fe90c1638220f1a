#!/bin/sh
# A credential helper for git. The login comes in variables, which other users cannot read.
[ "$1" = get ] || exit 0
printf 'username=%s\npassword=%s\n' "$LOGIN_NAME" "$LOGIN_PASSWORD"
