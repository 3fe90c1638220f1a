"""The small sh programs that stand first on a build's PATH.

Rockspecs call bare `cmake`, `make` and `getconf`, and pass on nothing of ours. Programs of those
names are the only hooks; the compilers are reached the same way. A program or a command that is
passed as text is quoted already.
"""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from rebuild.scheduler.job_server import JobClient
from rebuild.system import process

_CMAKE = """\
case $1 in -E | -P | --build | --install | --version | --help*) exec {cmake} "$@" ;; esac
{cmake} -Wno-dev -Wno-deprecated --no-warn-unused-cli "$@" {definitions} && {gate} ||
    {{ rm -f Makefile; {on_failure}; exit 1; }}
{on_success}
"""
# Runs a compiler when the budget has room for it. Its first argument is "lto" or "plain".
_TURN = """\
mode=$1
shift
# nvcc calls the host's compiler within its own turn, and CMake's trials are over in a moment.
case $REBUILD_TURN$PWD in yes* | */CMakeFiles/CMake[ST]* | */CompilerId*) exec "$@" ;; esac
kind=link file=
for argument; do
    case $argument in
        -c | -S | -E | -M | -MM) kind=compile ;;
        -*) ;;
        *.c | *.cc | *.cpp | *.cxx | *.cu | *.S) file=${{argument##*/}} ;;
        *.o | *.a | @*) file=${{file:-objects}} ;;
    esac
done
export REBUILD_TURN=yes
[ -n "$file" ] || exec "$@"
[ "$mode$kind" != ltolink ] || kind=parallel-link
queue={queue}
mkfifo "$queue/$$" && exec 9<>"$queue/$$" || exit
printf '%s\\n' "wants {client} $$ $kind $file" >"$queue/requests"
read -r cores <&9
exec 9<&-
[ "$cores" != 0 ] || {{ echo "$file: not compiled, after an earlier failure" >&2; exit 1; }}
[ "$mode" != lto ] || set -- "$@" "-flto=$cores"
"$@"
status=$?
echo "done {client} $$" >"$queue/requests"
exit $status
"""
_MAKE = """\
[ -z "$MAKELEVEL" ] || exec {make} "$@"
after_j=
for argument; do
    shift
    case $after_j$argument in
        -j | --jobs) after_j=: && continue ;;
        -j[0-9]* | --jobs=* | :[0-9]*) ;;
        *) set -- "$@" "$argument" ;;
    esac
    after_j=
done
exec {make} -j{jobs} "$@"
"""
_GETCONF = """\
case $1 in _NPROCESSORS_*) echo {jobs} ;; *) PATH={path} exec getconf "$@" ;; esac
"""
# FindCUDA preprocesses each file once more to list its headers, for a rebuild that never comes.
# The list must not be empty, or `make install` compiles everything again.
# nvcc's own -O is for the host alone, and would overrule ours.
_NVCC = """\
for argument; do
    shift
    case $argument in
        *.cu) source=$argument ;;
        *.NVCC-depend) {on_listing} ;;
        -O[0-3]) case $previous in -X*) ;; *) {on_level} ;; esac ;;
    esac
    set -- "$@" "$argument"
    previous=$argument
done
[ -z "$source" ] || set -- "$@" {with_a_source}
case " $* " in *" -ccbin"*) ;; *) set -- -ccbin {host} "$@" ;; esac
case " $* " in *" -c "*) set -- "$@" {when_compiling} ;; esac
exec {command} "$@"
"""
# Runs nvcc for ccache. nvcc lists the names in #line directives among a file's headers, and
# ccache keeps no result if one of those is no file. Upstream's generic headers are full of them.
# It also puts a space before the colon, and ccache 4.2 then takes the object for a header.
MEND_HEADER_LIST = r"""
"$@" || exit
for argument; do
    [ "$previous" != -o ] || list=${argument%.*}.d
    previous=$argument
done
[ -f "$list" ] || exit 0
while read -r name rest || [ -n "$name" ]; do
    case $rest in :*) name=$name: rest=${rest#:} ;; esac
    case $name in /* | *[:\\]) ;; *) [ -e "$name" ] || name= ;; esac
    printf ' %s %s\n' "$name" "$rest"
done <"$list" >"$list.mended" && mv "$list.mended" "$list"
"""


def cmake(
    program: str,
    variables: Mapping[str, str],
    gate: Sequence[str],
    client: JobClient | None,
    mark: Path,
) -> str:
    """Every configure step gets the variables, and fails unless the command `gate` passes.

    Some rockspecs go on after a failure, so that leaves the file `mark`.
    """
    on_success = on_failure = ":"
    if client:
        tell = f"echo configured {client.number} >{shlex.quote(str(client.folder))}/requests"
        on_success = f"rm -f {shlex.quote(str(mark))}; {tell}"
        on_failure = f": >{shlex.quote(str(mark))}"
    return _CMAKE.format(
        cmake=program,
        definitions=shlex.join(f"-D{name}={value}" for name, value in variables.items()),
        gate=shlex.join(gate),
        on_success=on_success,
        on_failure=on_failure,
    )


def turn(client: JobClient) -> str:
    return _TURN.format(client=client.number, queue=shlex.quote(str(client.folder)))


def make(program: str, jobs: int) -> str:
    return _MAKE.format(make=program, jobs=jobs)


def getconf(jobs: int) -> str:
    return _GETCONF.format(jobs=jobs, path=process.SYSTEM_PATH)


def nvcc(
    command: str,
    host_compiler: Path,
    *,
    targets: Sequence[str],
    host_level: str,
    list_headers: bool,
    keep_dependencies: bool = False,
) -> str:
    """`targets` are flags. nvcc takes each target once, so those that CMake gives do no harm."""
    return _NVCC.format(
        command=command,
        host=shlex.quote(str(host_compiler)),
        on_listing=":" if keep_dependencies else 'echo "object : $source" >"$argument" && exit',
        on_level="continue" if host_level else ":",
        with_a_source=shlex.join([*targets, *(["-Xcompiler", host_level] if host_level else [])]),
        when_compiling="-MD" if list_headers else "",
    )


def forward(command: str) -> str:
    return f'exec {command} "$@"\n'


def binary_utility(compiler: Path, name: str) -> str:
    """A fetched compiler brings its own, and the machine may have none."""
    ask = shlex.join([str(compiler), f"-print-prog-name={name}"])
    return f'PATH={process.SYSTEM_PATH}\nexec "$({ask})" "$@"\n'
