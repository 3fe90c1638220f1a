#!/bin/sh
# Prints the rules "TARGET: OBJECT" of CMake's Makefiles again, the slowest object first. make
# takes prerequisites in the order in which it reads them. The job server hears of each file.
_queue='' _client='' _slowest_first=''
rules=$(find . -name build.make -exec grep -h '^[^#[:space:]]*: [^[:space:]]*\.o$' {} +)
[ -n "$rules" ] || exit 0

# FindCUDA calls the object of a.cu TARGET_generated_a.cu.o.
source_of() {
    file=${1##*/}
    file=${file#*_generated_}
    file=${file%.o}
}

printf '%s\n' "$rules" | while read -r rule; do
    source_of "$rule"
    printf '%s\n' "has $_client - - $file"
done >"$_queue/requests"

eval "set -- $_slowest_first"
for pattern; do
    printf '%s\n' "$rules" | while read -r rule; do
        source_of "$rule"
        # shellcheck disable=SC2254 # It is meant as a pattern.
        case $file in $pattern) printf '%s\n' "$rule" ;; esac
    done
done
