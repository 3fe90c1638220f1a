# The rest of the script has the store locked. With $more, it stays locked for the next step.
end_if_shared
[ -z "$more" ] && [ ! -d "$store" ] || lock
[ -n "$more" ] || trap unlock EXIT
