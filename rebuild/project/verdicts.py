"""Whether each script can run, from what became of the modules that it loads."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rebuild.project.cpu_options import CpuOptions
from rebuild.project.model import STOPS_FROM, Advice, Module, Obstacle, Script, Verdict
from rebuild.project.survey import Survey
from rebuild.recipe.conventions import conventions
from rebuild.rocks.knowledge import top_of
from rebuild.rocks.lua_source import Need
from rebuild.rocks.requires import Trace
from rebuild.system.text import some

# The first of these that stops a script gives the verdict.
_VERDICTS: dict[Obstacle, Verdict] = {
    "unsupported": "unsupported",
    "hidden": "lacks",
    "absent": "lacks",
    "not-wanted": "lacks",
    "no-gpu": "needs-gpu",
    "uncompiled": "needs-make",
}
# Reading a script's options takes following its files once more.
_MOST_WITH_OPTIONS = 50


class _Hit(NamedTuple):
    """A script comes to load a module that it cannot have, at `place`."""

    module: Module
    obstacle: Obstacle
    need: Need
    place: str


class _Line(NamedTuple):
    """A line that a script comes to run. `what` says what it does."""

    need: Need
    place: str
    what: str = ""


@dataclass(frozen=True)
class Judge:
    """Without `has_gpu`, a script that surely moves something to a GPU cannot run."""

    survey: Survey
    advice: Advice
    has_gpu: bool

    def scripts(self, modules: Sequence[Module], side_modules: Sequence[Module]) -> list[Script]:
        """The main ones come first, in the order in which they were named."""
        survey = self.survey
        # Naming a side script would not bring what was sought in vain for a main one.
        sought = {module.name: module for module in modules if module.obstacle == "absent"}
        side_modules = [sought.get(module.name, module) for module in side_modules]
        found = {
            **self._judge_all(survey.served, survey.trace, modules),
            **self._judge_all(survey.others, survey.side_trace, side_modules),
        }
        return [found[path] for path in dict.fromkeys([*survey.main, *survey.others])]

    def _judge_all(
        self, paths: Sequence[str], trace: Trace, modules: Sequence[Module]
    ) -> dict[str, Script]:
        hits, main = _hits(trace, modules, set(paths)), set(self.survey.main)
        doubts = _surest_lines(trace, lambda file: self._doubts_in(file, trace))
        on_gpu = {} if self.has_gpu else _surest_lines(trace, self._moves_to_gpu)
        found = {}
        for path in paths:
            script, met = Script(path, path in main, "ready"), hits[path]
            stopped = self._stopped(script, met) or self._on_gpu(script, on_gpu.get(path))
            found[path] = stopped or self._runnable(script, met, doubts.get(path))
        return found

    def _runnable(self, script: Script, hits: Sequence[_Hit], doubt: _Line | None) -> Script:
        cpu, is_main = None, script.path in self.survey.main[:_MOST_WITH_OPTIONS]
        if is_main and any(hit.obstacle == "no-gpu" for hit in hits):
            cpu = self.survey.tree.options_for_the_cpu(script.path)
        if cpu:
            script = replace(script, variables=cpu.variables, arguments=cpu.arguments)
        return self._unsure(script, hits, doubt) or replace(script, why=_remarks(hits, cpu))

    def _stopped(self, script: Script, hits: Sequence[_Hit]) -> Script | None:
        stops = [hit for hit in hits if hit.need >= STOPS_FROM[hit.obstacle]]
        if not stops:
            return None
        stops.sort(key=_rank)
        first, needs = stops[0], tuple(hit.module.name for hit in stops)
        alike = (hit.module for hit in stops if hit.obstacle == first.obstacle)
        names = some(dict.fromkeys(top_of(module.name) or module.name for module in alike))
        is_the_projects = first.obstacle in ("hidden", "uncompiled")
        why = first.module.problem if is_the_projects else f"it requires {names}"
        hint = self._step(script, first.module)
        return script.judged(_VERDICTS[first.obstacle], needs, why, hint)

    def _on_gpu(self, script: Script, line: _Line | None) -> Script | None:
        if not line or line.need < Need.ALWAYS:
            return None
        why, hint = f"{line.place} uses a GPU", self._step_to_a_gpu(script)
        return script.judged("needs-gpu", (conventions().gpu_base,), why, hint)

    def _unsure(self, script: Script, hits: Sequence[_Hit], line: _Line | None) -> Script | None:
        for module, obstacle, need, place in hits:
            if need > Need.OPTIONAL and obstacle in ("absent", "uncompiled"):
                why = f"{place} may require {module.name}, which is not there"
                return script.judged("unsure", (module.name,), why, self._step(script, module))
        if not line or line.need == Need.OPTIONAL:
            return None
        hint = "Run it; if a module is missing, the error names the command."
        return script.judged("unsure", (line.place,), f"{line.place} {line.what}", hint)

    def _step(self, script: Script, module: Module) -> str:
        """Nothing is built for a side script until it is named."""
        if module.obstacle == "no-gpu":
            return self._step_to_a_gpu(script)
        return module.hint or f"Run: {self._command(script)}"

    def _step_to_a_gpu(self, script: Script) -> str:
        return f"On a machine with a GPU, or with --arch for one, run: {self._command(script)}"

    def _command(self, script: Script) -> str:
        return self.advice.command("project", self.survey.tree.root / script.path)

    def _doubts_in(self, file: str, trace: Trace) -> Iterator[_Line]:
        for line, need in self.survey.tree.read(file).computed.items():
            yield _Line(need, f"{file}:{line}", "loads a name that is computed at run time")
        for load in sorted(trace.unfound.get(file, ())):
            if load.need > Need.SOMETIMES:
                what = f"loads {load.name}, which is not there"
                yield _Line(load.need, f"{file}:{load.line}", what)

    def _moves_to_gpu(self, file: str) -> Iterator[_Line]:
        lines = self.survey.tree.read(file).on_gpu.items()
        return (_Line(need, f"{file}:{line}") for line, need in lines)


def _rank(hit: _Hit) -> tuple[bool, int]:
    """A rock that is only waiting for its side script to be named is the least of its troubles."""
    is_unsought = hit.obstacle == "absent" and hit.module.side and not hit.module.hint
    return is_unsought, list(_VERDICTS).index(hit.obstacle)


def _remarks(hits: Sequence[_Hit], cpu: CpuOptions | None) -> str:
    met, remarks = {hit.obstacle for hit in hits if hit.need > Need.OPTIONAL}, []
    if cpu:
        typed = " ".join([*cpu.variables, *cpu.arguments])
        remarks.append(f"on the CPU, with {typed}" if typed else "on the CPU")
    elif "no-gpu" in met:
        remarks.append("on the CPU, which its options may have to ask for")
    if "unsupported" in met:
        remarks.append("without its windows")
    return "; ".join(remarks)


def _hits(trace: Trace, modules: Sequence[Module], paths: set[str]) -> Mapping[str, list[_Hit]]:
    hits = defaultdict(list)
    for module in (module for module in modules if not module.is_a_rock):
        if obstacle := module.obstacle:
            sites = trace.uses[module.name].sites
            spread = trace.spread({file: load.need for file, load in sites.items()})
            for path in spread.keys() & paths:
                need, file = spread[path]
                hits[path].append(_Hit(module, obstacle, need, f"{file}:{sites[file].line}"))
    return hits


def _surest_lines(trace: Trace, lines_of: Callable[[str], Iterable[_Line]]) -> dict[str, _Line]:
    """For each file that comes to run such a line, the one that it runs most surely."""
    surest = (max(lines_of(f), key=lambda line: line.need, default=None) for f in trace.reached)
    lines = {file: line for file, line in zip(trace.reached, surest, strict=True) if line}
    spread = trace.spread({file: line.need for file, line in lines.items()})
    return {file: lines[site]._replace(need=need) for file, (need, site) in spread.items()}
