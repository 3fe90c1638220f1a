"""Nodes over SSH, through ClusterShell, with the user's own SSH settings and host keys."""

import math
import shlex
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ClusterShell.NodeSet import NodeSet
from ClusterShell.Task import task_self, task_terminate

from rebuild.cluster.model import Answer, Engine, Node, last_line
from rebuild.errors import RebuildError
from rebuild.system import process, scripts

_AT_ONCE = 64
# More would only share out the same network link.
_TRANSFERS_AT_ONCE = 16
_SECONDS_TO_CONNECT = 15
_WRAPPER = Path(__file__).with_name("scripts") / "end_with_connection.sh"


class Ssh(Engine):
    def __init__(self, names: Sequence[str], config: Path | None) -> None:
        self._names = names
        self._options = ["-T", *(["-F", str(config)] if config else [])]
        program = shutil.which("ssh")
        if not program:
            raise RebuildError("ssh is not on PATH", "Install OpenSSH's client.")
        self._program = program

    def inventory(self) -> list[Node]:
        return [Node(name) for name in self._names]

    def run(
        self, names: Sequence[str], script: str, seconds: float, *, on_gpus: bool = False
    ) -> dict[str, list[Answer]]:
        """A login sees all of a node's GPUs, so once is enough."""
        text = scripts.filled(_WRAPPER, seconds=math.ceil(seconds), script=script)
        # The login shell may be csh: it gets one plain line, and the script comes as input.
        command = f"sh -c 'eval \"$(head -n {text.count(chr(10))})\"'"
        task = task_self()
        try:
            task.set_info("fanout", _AT_ONCE)
            task.set_info("connect_timeout", _connect_seconds(seconds))
            task.set_info("ssh_path", shlex.quote(self._program))
            task.set_info("ssh_options", shlex.join(self._options))
            nodes = NodeSet.fromlist(list(names))
            worker = task.shell(command, nodes=nodes, timeout=seconds, stderr=True, tree=False)
            worker.write(text.encode(errors="surrogateescape"))
            task.run()
            late, answers = set(task.iter_keys_timeout()), {}
            for name in names:
                outputs = task.node_buffer(name), task.node_error(name)
                stdout, stderr = ((output or b"").decode(errors="replace") for output in outputs)
                answers[name] = [_answer(stdout, stderr, seconds if name in late else None)]
            return answers
        finally:
            task.abort(kill=True)
            task_terminate()

    def send(
        self, names: Sequence[str], file: Path, script: str, seconds: float
    ) -> dict[str, Answer]:
        """ClusterShell would hold the file in memory for each node; ssh reads it from the disk."""
        options = ["-oBatchMode=yes", f"-oConnectTimeout={_connect_seconds(seconds)}"]
        command = f"sh -c {shlex.quote(script)}"

        def to(name: str) -> Answer:
            argv = [self._program, *self._options, *options, "--", name, command]
            result = process.run(argv, stdin=file, timeout=seconds)
            return _answer(result.stdout, result.stderr, seconds if result.timed_out else None)

        answers = process.in_parallel([partial(to, name) for name in names], _TRANSFERS_AT_ONCE)
        return dict(zip(names, answers, strict=True))


def _connect_seconds(seconds: float) -> int:
    return math.ceil(min(seconds, _SECONDS_TO_CONNECT))


def _answer(stdout: str, stderr: str, waited: float | None) -> Answer:
    trouble = last_line(stderr, "the connection closed without a word")
    return Answer.read(stdout, f"no answer in {waited:g} s" if waited else trouble)
