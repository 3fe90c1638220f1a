"""Which of a folder's scripts are the ones that people come for."""

import posixpath
import re
from collections.abc import Iterable, Sequence

_A_TRIAL = re.compile(r"(^|/)(tests?|specs?|examples?|demos?)/", re.IGNORECASE)


def started_by_readme(commands: Iterable[Sequence[str]], files: Sequence[str]) -> list[str]:
    """Each command is the words after a `th`, which may have been typed in a subfolder."""
    by_name: dict[str, list[str]] = {}
    for file in sorted(files, key=lambda file: file.count("/")):
        by_name.setdefault(posixpath.basename(file), []).append(file)
    started = []
    for words in commands:
        typed = posixpath.normpath(_script_among(words))
        namesakes = by_name.get(posixpath.basename(typed), [])
        ending = "/" + typed.lstrip("./")
        fitting = [file for file in namesakes if f"/{file}".endswith(ending)]
        # Or it was typed from outside, with the project's own folder in front.
        started += (fitting or [file for file in namesakes if ending.endswith(f"/{file}")])[:1]
    return list(dict.fromkeys(started))


def nearest_the_top(scripts: Sequence[str]) -> list[str]:
    """Those in the top folder. If it has none, those nearest to it that are no tests or demos."""
    scripts = [script for script in scripts if not _A_TRIAL.search(script)] or scripts
    depth = min((script.count("/") for script in scripts), default=0)
    return [script for script in scripts if script.count("/") == depth]


def _script_among(words: Sequence[str]) -> str:
    after = zip(["", *words], words, strict=False)
    return next((w for before, w in after if not w.startswith("-") and before != "-l"), "")
