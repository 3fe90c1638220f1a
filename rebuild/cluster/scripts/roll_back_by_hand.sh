if holder=$(other_holder); then
    echo "error: $prefix is locked by $holder" >&2
    exit 1
fi
now=$(live_number)
before=$(awk -v now="$now" '$2 != now { before = $2 } END { print before }' "$store/history")
if [ -z "$before" ] || [ ! -d "$store/$before" ]; then
    echo "error: the generation that was live before is not in $store" >&2
    exit 1
fi
point_to "$before" && echo "Generation $before is live."
