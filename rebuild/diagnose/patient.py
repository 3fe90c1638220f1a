"""The install under examination, and what doctor has learnt of it."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rebuild import elf, files
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.releases import Version
from rebuild.diagnose.finding import Finding
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER
from rebuild.settings import Settings
from rebuild.store.install import Install
from rebuild.store.installed import Installed, installed_packages
from rebuild.store.linking import RUNTIME_FOLDER, linked_cuda
from rebuild.store.record import OWN_FOLDER


@dataclass(frozen=True)
class Fault:
    """A finding, and the packages whose rebuild would mend it.

    A `tolerable` one is worth a word, but is no reason to keep a container from starting.
    One that is `relinkable` is mended by a new generation in which nothing is rebuilt.
    """

    finding: Finding
    packages: tuple[str, ...] = ()
    tolerable: bool = False
    relinkable: bool = False


@dataclass(frozen=True)
class Patient:
    install: Install
    settings: Settings
    book: RecipeBook
    gpus: GpuSurvey

    @cached_property
    def packages(self) -> dict[str, Installed]:
        return installed_packages(self.install, self.book)

    @cached_property
    def binaries(self) -> list[Path]:
        root = self.install.root
        names = (name for name, _ in files.walk(root, skip=(OWN_FOLDER, RUNTIME_FOLDER)))
        likely = (n for n in names if ".so" in n or n.startswith(("bin/", "libexec/")))
        return [root / name for name in sorted(likely) if elf.is_elf(root / name)]

    @cached_property
    def runtime(self) -> Version | None:
        """The CUDA that it runs on: from the record, else from the names of what it links."""
        versions = [
            Version.parse(found.package.toolkit)
            for found in self.packages.values()
            if found.package and found.package.toolkit
        ]
        linked = linked_cuda(code.path for code in self.install.gpu_libraries)
        return max([*versions, *filter(None, [linked])], default=None)

    def command(self, words: str) -> str:
        """A command for this install, to paste."""
        return f"rebuild {words} --prefix {shlex.quote(str(self.settings.prefix))}"

    @property
    def repair(self) -> str:
        settings = self.settings
        words = [self.command("repair")]
        words += [f"--recipes {shlex.quote(str(folder))}" for folder in settings.recipes]
        if settings.targets and settings.targets_from == "--arch":
            words.append(f"--arch {settings.targets}")
        return " ".join(words)

    def rock_of(self, path: Path) -> str:
        name = str(path.relative_to(self.install.root))
        return next((r.name for r in self.install.rocks.values() if name in (r.files or ())), "")

    def package_of(self, path: Path) -> str:
        """The package with a recipe that a file belongs to, if any."""
        if path in (self.install.resolve(self.install.interpreter), self.install.real_interpreter):
            return INTERPRETER if self.install.runs_on_luajit else ""
        name, rock = str(path.relative_to(self.install.root)), self.rock_of(path)
        for package, found in self.packages.items():
            recipe = self.book.recipes[package]
            recorded = found.package is not None and name in found.package.files
            if recorded or recipe.rock == rock or path in self.install.matching(recipe.owned):
                return package
        return ""
