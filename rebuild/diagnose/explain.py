"""From a run or build log to its causes."""

import io
import os
import zlib
from typing import BinaryIO, cast

from rebuild.diagnose.causes import CauseTable, Rule, load_table
from rebuild.diagnose.finding import Finding
from rebuild.diagnose.logfacts import LogFacts
from rebuild.diagnose.logsearch import Search
from rebuild.diagnose.logtext import read_text
from rebuild.diagnose.subject import Subject
from rebuild.errors import UsageError


def explain_log(log: str | os.PathLike[str] | BinaryIO) -> list[Finding]:
    """The causes of failure in a log (a path or a binary stream), root cause first.

    A healthy log has none. A log that shows an error but not its cause has one, `undetermined`.
    """
    table = load_table()
    facts = LogFacts(_read(log, table), table)
    found: dict[str, tuple[Rule, Finding]] = {}
    for rule in table.rules:
        if rule.cause in found or (found and rule.weak):
            continue
        if finding := _finding(rule, facts):
            found[rule.cause] = rule, finding
    return [finding for rule, finding in found.values() if found.keys().isdisjoint(rule.follows)]


def _read(log: str | os.PathLike[str] | BinaryIO, table: CauseTable) -> Search:
    try:
        if isinstance(log, str | os.PathLike):
            with open(log, "rb") as file:
                return Search(read_text(_unzipped(file)), table.patterns, table.word_lists)
        return Search(read_text(log), table.patterns, table.word_lists)
    except (OSError, EOFError, zlib.error) as error:
        name = os.fspath(log) if isinstance(log, str | os.PathLike) else "the log"
        raise UsageError(
            f"cannot read {name}: {getattr(error, 'strerror', None) or error}",
            "Name a file that holds the log, or pipe the log in: ... 2>&1 | rebuild explain -",
        ) from error


def _unzipped(file: io.BufferedReader) -> BinaryIO:
    """logrotate leaves logs gzipped."""
    if not file.peek(3).startswith(b"\x1f\x8b\x08"):
        return file
    import gzip

    return cast(BinaryIO, gzip.GzipFile(fileobj=file))


def _evidence(rule: Rule, facts: LogFacts) -> str | None:
    """What shows that `rule` applies, or None if it does not."""
    hit = next(facts.hits(rule.patterns), None) if rule.patterns else facts.last_mention(rule.about)
    if not hit or any(map(facts.holds, rule.unless)):
        return None
    if hit.name and hit.name != facts.name(rule.about):
        return None
    combined = []
    for fact in rule.when:
        if (evidence := facts.evidence(fact)) is None:
            return None
        if evidence:
            combined.append(f"({evidence})")
    return " ".join([hit.line, *combined])


def _finding(rule: Rule, facts: LogFacts) -> Finding | None:
    """None if the rule does not apply, or its words need a name that the log does not give."""
    if not (evidence := _evidence(rule, facts)):
        return None
    table, subject, candidates = facts.table, Subject(rule, facts), tuple(rule.candidates)
    summary, remedy = subject.fill(rule.summary), subject.fill(rule.remedy)
    if not (summary and remedy):
        return None
    if not rule.for_python and (advice := facts.advice_outside_torch7()):
        remedy = f"{rule.elsewhere} {advice}".strip()
        return Finding(rule.cause, "no", summary, evidence, remedy, candidates)
    if "{build}" in rule.remedy and subject.is_a_guess:
        remedy = f"{remedy} {table.unnamed['doubt']}"
    for note in (table.notes[name] for name in rule.notes):
        if facts.holds(note.when) and (text := subject.fill(note.text)):
            remedy = text if note.replaces else f"{remedy} {text}"
    return Finding(rule.cause, rule.rebuild_helps, summary, evidence, remedy, candidates)
