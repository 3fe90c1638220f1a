"""The install under examination, and what doctor has learnt of it."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rebuild.configuration import Configuration
from rebuild.cuda.arch import Arch
from rebuild.cuda.gpus import GpuSurvey
from rebuild.cuda.releases import Version
from rebuild.diagnose.finding import Finding
from rebuild.install.linking import linked_cuda
from rebuild.install.package_status import InstalledPackage, installed_packages, served_targets
from rebuild.install.tree import Install
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import INTERPRETER
from rebuild.resolve.target_choice import cards_to_serve, keeping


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
class Examination:
    install: Install
    config: Configuration
    book: RecipeBook
    gpus: GpuSurvey

    @cached_property
    def packages(self) -> dict[str, InstalledPackage]:
        return installed_packages(self.install, self.book)

    @cached_property
    def runtime(self) -> Version | None:
        """The CUDA that it runs on: from the record, else from the names of what it links."""
        versions = [found.package.cuda for found in self.packages.values() if found.package]
        linked = linked_cuda(code.path for code in self.install.gpu_libraries)
        return max(filter(None, [*versions, linked]), default=None)

    @cached_property
    def cards(self) -> list[Arch]:
        """Those that it must serve."""
        return cards_to_serve(self.config, self.gpus, self.install.toolkit)

    @cached_property
    def uses_gpus(self) -> bool:
        with_recipe = any(self.book.recipes[name].gpu for name in self.packages)
        return with_recipe or bool(self.install.gpu_libraries)

    def command(self, words: str) -> str:
        """A command for this install, to paste."""
        return f"rebuild {words} --prefix {shlex.quote(str(self.config.prefix))}"

    @property
    def repair(self) -> str:
        config = self.config
        words = [self.command("repair")]
        words += [f"--recipes {shlex.quote(str(folder))}" for folder in config.recipes]
        if config.targets and config.targets_by == "flag":
            served = served_targets(self.packages.values())
            words.append(f"--arch {keeping(config.targets, served)}")
        return " ".join(words)

    def rock_of(self, path: Path) -> str:
        name = str(path.relative_to(self.install.root))
        return next((r.name for r in self.install.rocks.values() if name in (r.files or ())), "")

    def packages_of(self, paths: Iterable[Path]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, map(self.package_of, paths))))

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
