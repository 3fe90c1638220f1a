# A remote command outlives its ssh. This one ends when its input closes, or its time is up.
_seconds='' _script=''
exec 3<&0 </dev/null
if command -v timeout >/dev/null 2>&1; then set -- timeout -k 5 "$_seconds"; fi
"$@" sh -c "$_script" 3<&- &
job=$!
(cat <&3 && kill $job) >/dev/null 2>&1 &
wait $job
kill $! 2>/dev/null
