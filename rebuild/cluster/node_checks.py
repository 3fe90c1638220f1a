"""Runs an install's checks on nodes, and judges here what they print there."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from rebuild.cluster import remote
from rebuild.cluster.model import Answer, Node, fold
from rebuild.cluster.session import Session
from rebuild.cluster.survey import gpus_in, with_answer
from rebuild.cuda.arch import Target
from rebuild.cuda.gpus import GpuSurvey
from rebuild.events import task
from rebuild.install.package_status import installed_packages
from rebuild.install.tree import Install
from rebuild.recipe.book import RecipeBook
from rebuild.system import files
from rebuild.system.text import some
from rebuild.verify import binaries, devices
from rebuild.verify.all_checks import OTHER_ROCKS, gpu_code_without_recipe
from rebuild.verify.check import Check
from rebuild.verify.lua import read_outcome
from rebuild.verify.lua_checks import lua_checks

_SECTION = re.compile(r"^::node:: check (\d+) (\S+)\n(.*?)^::node:: status (\d+)$", re.M | re.S)


class KernelCheck(Check):
    """One that needs a GPU. Where there is none, one of these stands for all."""


def why_unverified(jobs: Iterable[Sequence[Check]]) -> str:
    """Empty if kernels ran in each of a node's jobs, or the install has none."""
    for checks in jobs:
        kernels = [check for check in checks if isinstance(check, KernelCheck)]
        if kernels and all(check.status == "not-run" for check in kernels):
            return kernels[0].detail or "kernels not run"
    return ""


class Checker:
    """`install` is this machine's copy of what the nodes should have.

    With `strict`, kernels that were not run are a failure. A node with no GPU is excused, unless
    none of them has one.
    """

    def __init__(self, session: Session, install: Install, book: RecipeBook, strict: bool) -> None:
        self._session, self._install = session, install
        with_gpus = [node.name for node in session.nodes.values() if not node.offers_no_gpu]
        self._strict_on = set(with_gpus or session.nodes) if strict else set()
        packages = installed_packages(install, book)
        self._scripts = list(lua_checks(install, book, list(packages)))
        self._code = {n: found.gpu_code for n, found in packages.items() if book.recipes[n].gpu}
        if others := gpu_code_without_recipe(install, book):
            self._code[OTHER_ROCKS] = tuple(others)
        self._sizes = {
            str(code.path.relative_to(install.root)): code.path.stat().st_size
            for libraries in self._code.values()
            for code in libraries
        }

    @property
    def digest(self) -> str:
        """Stands for what a node is held to."""
        return files.digest_text(self._script(""), self._sizes, bool(self._strict_on))

    def check(self, nodes: Sequence[Node], root: str) -> dict[str, Node]:
        """`root` is the generation's path on the nodes, or `remote.STAGED`."""
        if not nodes:
            return {}
        session, names, script = self._session, [node.name for node in nodes], self._script(root)
        with task(session.progress, fold(names), "verify"):
            answers = session.engine.run(names, script, session.step_seconds, on_gpus=True)
        return {node.name: self._judge(node, answers[node.name]) for node in nodes}

    def _script(self, root: str) -> str:
        prefix = self._session.store.prefix
        return remote.check(prefix, root, self._install, self._scripts, self._sizes)

    def _judge(self, node: Node, answers: Sequence[Answer]) -> Node:
        if short := next((answer for answer in answers if answer.status != "ok"), None):
            return node.after(short)
        jobs = [list(self._checks(node, answer)) for answer in answers]
        checks = tuple(dict.fromkeys(self._strictly(node, check) for job in jobs for check in job))
        seen = [with_answer(node, answer) for answer in answers]
        known = [*seen, node] if node.certain else seen
        archs = {arch for one in known for arch in one.archs}
        node = replace(seen[0], archs=tuple(sorted(archs)), checks=checks)
        if failed := next((check for check in checks if check.status == "failed"), None):
            detail = f"{failed.package}, {failed.name}: {failed.detail}"
            return replace(node, status="failed", detail=detail)
        unrun = why_unverified(jobs)
        return replace(node, status="ok", detail=unrun, unverified=bool(unrun))

    def _strictly(self, node: Node, check: Check) -> Check:
        is_unrun = isinstance(check, KernelCheck) and check.status == "not-run"
        if is_unrun and node.name in self._strict_on:
            return replace(check, status="failed", detail=f"{check.detail} (--strict)")
        return check

    def _checks(self, node: Node, answer: Answer) -> Iterator[Check]:
        """Only a true copy of the install is judged further."""
        record = self._install.record
        sizes = dict(line.rpartition(" ")[::2] for line in answer.all("size"))
        if answer.one("id") != (record.id if record else ""):
            yield Check("install", "build", "failed", "it has another build than this machine")
        elif wrong := [name for name, size in self._sizes.items() if sizes.get(name) != str(size)]:
            yield Check("install", "files", "failed", f"{wrong[0]} is missing or differs")
        elif changed := answer.all("changed"):
            yield Check("install", "files", "failed", f"changed by hand: {some(changed)}")
        else:
            gpus = GpuSurvey() if node.offers_no_gpu else gpus_in(answer)
            yield from self._gpu_checks(node, gpus)
            yield from self._script_checks(node, gpus, answer)

    def _script_checks(self, node: Node, gpus: GpuSurvey, answer: Answer) -> Iterator[Check]:
        ran = set()
        for number, device, output, status in _SECTION.findall(answer.output):
            script = self._scripts[int(number)]
            ran.add(int(number))
            check = script.judge(self._install, read_outcome(output, int(status)))
            if not script.on_gpu:
                yield check
            elif not node.offers_no_gpu:
                name = f"{check.name} on GPU {device}"
                yield KernelCheck(check.package, name, check.status, check.detail, check.hint)
        for number, script in enumerate(self._scripts):
            if number not in ran and not (script.on_gpu and gpus.why_no_kernels):
                yield Check(script.package, script.name, "failed", "it was not run")

    def _gpu_checks(self, node: Node, gpus: GpuSurvey) -> Iterator[Check]:
        if not self._code:
            return
        if node.models and not gpus.gpus:
            why = gpus.problem or "its GPUs are not visible"
            yield Check("machine", "driver", "failed", why)
        elif gpus.problem or (gpus.gpus and not gpus.driver_works):
            yield Check("machine", "driver", "failed", gpus.problem or "it is not loaded")
        elif why := gpus.why_no_kernels:
            yield KernelCheck("machine", devices.NAME, "not-run", f"{why}: kernels not run")
        targets = [Target(arch) for arch in gpus.archs]
        for name, libraries in self._code.items() if targets else ():
            yield binaries.check_covers(name, libraries, targets, gpus.driver_cuda)
        yield from binaries.check_driver(self._install, gpus)
