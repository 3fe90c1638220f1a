"""Every sample log gives its expected cause, however it was saved or pasted."""

import html
import io
import json
import re
import textwrap
from collections.abc import Callable
from pathlib import Path

import pytest

from rebuild.diagnose import logsearch
from rebuild.diagnose.explain import explain_log

CASES = Path(__file__).parents[1] / "data" / "explain"
EXPECTED = json.loads((CASES / "expected.json").read_text())


def each_line(template: str) -> Callable[[str], str]:
    return lambda log: "".join(template.format(line) + "\n" for line in log.splitlines())


def cut_at(width: int) -> Callable[[str], str]:
    return lambda log: re.sub(rf"(.{{{width}}})(?=.)", "\\1\n", log)


def translated(*pairs: str) -> Callable[[str], str]:
    english = ["undefined reference to", "implicit declaration of function", "Killed"]
    english += ["was not declared in this scope", "No such file or directory", "cannot find"]

    def translate(log: str) -> str:
        for phrase, translation in zip(english, pairs[1:], strict=True):
            log = log.replace(phrase, translation)
        log = re.sub(r"(?<=\] )Error(?= \d)", pairs[0], log)
        return re.sub(r"(?<=:\d: )error|(?<=:\d\d: )error", pairs[0], log)

    return translate


german = translated(
    "Fehler",
    "Nicht definierter Verweis auf",
    "Implizite Deklaration der Funktion",
    "Getötet",
    "wurde in diesem Gültigkeitsbereich nicht definiert",
    "Datei oder Verzeichnis nicht gefunden",
    "kann nicht finden",
)
french = translated(
    "erreur\xa0",
    "référence indéfinie vers",
    "déclaration implicite de la fonction",
    "Processus arrêté",
    "n'a pas été déclaré dans cette portée",
    "Aucun fichier ou dossier de ce type",
    "ne peut trouver",
)
chinese = translated(
    "错误", "对", "隐式声明函数", "已杀死", "在此作用域中尚未声明", "没有那个文件或目录", "找不到"
)

PASTES: dict[str, Callable[[str], str | bytes]] = {
    "plain": str,
    "wrapped": lambda log: "\n".join(textwrap.fill(line, 50) for line in log.splitlines()),
    "cut-80": cut_at(80),
    "cut-37": cut_at(37),
    "quoted": lambda log: each_line("> > {}")(cut_at(72)(log)),
    "fenced": lambda log: f"It says:\n```console\n{log}```\nAny idea?",
    "backticks": each_line("`{}`"),
    "markdown-escaped": lambda log: re.sub(r"([_*\[\]`#])", r"\\\1", log),
    "one-line": lambda log: " ".join(log.split()),
    "json": json.dumps,
    "repr": lambda log: repr(log.encode()),
    "html": lambda log: "<pre>" + html.escape(log).replace("\n", "<br/>") + "</pre>",
    "coloured": lambda log: re.sub(r"(\w+)", "\x1b[01;31m\x1b[K\\1\x1b[m\x1b[K", log),
    "docker": lambda log: each_line("#12 301.5 {}")(cut_at(60)(log)),
    "docker-json": lambda log: "".join(
        f'{{"log":{json.dumps(line)},"stream":"stderr","time":"2020-01-02T03:04:05Z"}}\n'
        for line in log.splitlines(keepends=True)
    ),
    "compose": lambda log: each_line("train-1  | {}")(cut_at(60)(log)),
    "srun": lambda log: each_line(" 3: {}")(cut_at(60)(log)),
    "iso-time": lambda log: each_line("2024-03-01T10:11:12.1234567Z {}")(cut_at(60)(log)),
    "clock": lambda log: each_line("[2024-03-01 10:11:12] {}")(cut_at(60)(log)),
    "syslog": lambda log: each_line("Mar  1 10:11:12 gpu7 run.sh[812]: {}")(cut_at(60)(log)),
    "crlf": lambda log: cut_at(80)(log).replace("\n", "\r\n"),
    "bom": lambda log: log.encode("utf-8-sig"),
    "utf-16": lambda log: log.encode("utf-16"),
    "utf-16-le": lambda log: log.encode("utf-16-le"),
    "utf-16-be": lambda log: log.encode("utf-16-be"),
    "latin-1": lambda log: french(log).encode("latin-1", "replace"),
    "typographic": lambda log: log.translate(str.maketrans("'`\"-", "\u2019\u2018\u201d\u2013")),
    "german": german,
    "french": french,
    "chinese": chinese,
}


@pytest.mark.parametrize("paste", PASTES)
def test_every_case_reads_the_same(paste: str) -> None:
    found, expected = {}, {}
    for name, case in EXPECTED.items():
        log = PASTES[paste]((CASES / name).read_text(encoding="utf-8"))
        findings = explain_log(io.BytesIO(log.encode() if isinstance(log, str) else log))
        found[name] = [(finding.cause, finding.rebuild_helps) for finding in findings]
        expected[name] = [] if case["cause"] == "none" else [(case["cause"], case["rebuild_helps"])]
    assert found == expected


@pytest.mark.parametrize("name", [name for name in EXPECTED if "ambiguous_with" in EXPECTED[name]])
def test_what_the_log_cannot_rule_out_is_a_candidate(name: str) -> None:
    assert set(EXPECTED[name]["ambiguous_with"]) <= set(explain_log(CASES / name)[0].candidates)


@pytest.mark.parametrize("shift", range(4))
def test_the_index_of_large_logs_hides_nothing(shift: int, monkeypatch: pytest.MonkeyPatch) -> None:
    logs = [b"x" * shift + b"\n" + (CASES / name).read_bytes() for name in EXPECTED]
    unindexed = [explain_log(io.BytesIO(log)) for log in logs]
    monkeypatch.setattr(logsearch, "_WORTH_INDEXING", 0)
    assert [explain_log(io.BytesIO(log)) for log in logs] == unindexed
