"""From a project to the recipes that have to be built for it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from rebuild.events import Event
from rebuild.install.record import AddedRock
from rebuild.project.model import Advice, Module
from rebuild.project.modules import ModuleFinder
from rebuild.project.readme import Address
from rebuild.project.survey import Survey, always_requiring, date_of, read_project
from rebuild.recipe.conventions import conventions
from rebuild.resolve.added_rocks import fetch_again
from rebuild.resolve.workspace import Workspace
from rebuild.rocks.catalogue import Catalogue
from rebuild.rocks.server_history import ServerHistory, repository_of
from rebuild.sources.selection import select


@dataclass(frozen=True)
class Requirements:
    """`modules` are those of the scripts that are served, and `side_modules` those of the others.

    `addresses` are the rocks that come from the project's instructions. `former` are those whose
    name meant another repository on the project's `day`, each with that repository.
    """

    survey: Survey
    day: date
    modules: Sequence[Module]
    side_modules: Sequence[Module]
    recipes: Sequence[str]
    addresses: Mapping[str, Address]
    former: Mapping[str, str]


def requirements_of(
    paths: Sequence[Path],
    workspace: Workspace,
    day: date | None = None,
    advice: Advice | None = None,
) -> Requirements:
    resolver, advice = workspace.resolver, advice or Advice()
    survey = read_project(paths, resolver.catalogue.is_known)
    day = day or date_of(survey.tree.root)
    for server in resolver.servers:
        server.former_offer = ServerHistory(server.place, day, workspace.acquirer).former_offer
    edited = _edited_rocks_in(survey.tree.root, workspace)
    for name in edited:
        fetch_again(name, workspace.wanted.rocks[name], workspace)
    for_gpu = _builds_for_gpu(workspace)
    finder = ModuleFinder(survey, resolver, advice, for_gpu=for_gpu)
    modules = [_unless_a_namesake(m, workspace, day, advice) for m in finder.modules()]
    side = finder.side_modules()
    after = Catalogue(workspace.load_book(workspace.request(())), workspace.install)
    if not for_gpu:
        modules = _sparing_gpu_scripts([_on_the_cpu(m, after) for m in modules], survey)
        side = [_on_the_cpu(m, after) for m in side]
    needed = (after.recipes.get(m.rock or "") for m in modules if not (m.obstacle or m.side))
    names = list(dict.fromkeys([*conventions().prompt, *filter(None, needed), *edited]))
    addresses = {rock: at for rock, at in finder.addresses.taken.items() if rock in names}
    for rock, address in addresses.items():
        text = f"{rock} comes from {address.place}, which the project's {address.file} names."
        workspace.progress(Event("note", text))
    former = {offer.name: offer.former for offer in resolver.offers_taken() if offer.former}
    return Requirements(survey, day, modules, side, names, addresses, former)


def _builds_for_gpu(workspace: Workspace) -> bool:
    rocks = workspace.resolver.catalogue.installed
    has_gpu_packages = conventions().gpu_base in (*rocks, *workspace.request(()).names)
    return has_gpu_packages or bool(workspace.config.targets or workspace.gpus.gpus)


def _edited_rocks_in(root: Path, workspace: Workspace) -> list[str]:
    """Those that were added from one of its folders, which has changed since."""
    recipes, locked = workspace.resolver.catalogue.book.recipes, workspace.request(()).names
    sources = {name: recipes[name].source for name in workspace.wanted.rocks if name not in locked}
    inside = {n: s for n, s in sources.items() if Path(s.taken_from).is_relative_to(root)}
    return [
        name
        for name, source in inside.items()
        if os.path.isdir(source.taken_from)
        and select(Path(source.taken_from), fetched=False).digest() != source.sha256
    ]


def _unless_a_namesake(module: Module, workspace: Workspace, day: date, advice: Advice) -> Module:
    """A rock that was added by its name is today's. It stays, since other projects may use it."""
    rock, resolver = module.rock or "", workspace.resolver
    by_its_name = AddedRock(asked=rock, servers=workspace.config.server)
    if workspace.wanted.rocks.get(rock) != by_its_name or rock in workspace.request(()).names:
        return module
    installed = resolver.catalogue.installed_rockspec(rock)
    offer = next(filter(None, (server.former_offer(rock) for server in resolver.servers)), None)
    if not (installed and offer):
        return module
    if repository_of(installed.source["url"]) == repository_of(offer.former):
        return module
    problem = f"the installed {rock} is another rock than the one which had that name on {day}"
    hint = f"Give --date if that day is wrong, or run: {advice.command('add', offer.former)}"
    return module.blocked("hidden", problem, hint)


def _on_the_cpu(module: Module, catalogue: Catalogue) -> Module:
    book, recipe = catalogue.book, catalogue.recipes.get(module.rock or "")
    order = book.in_order([recipe]) if recipe else ()
    return module.without_a_gpu() if any(book.recipes[name].gpu for name in order) else module


def _sparing_gpu_scripts(modules: list[Module], survey: Survey) -> list[Module]:
    """Beside a script that can run here, those that need a GPU count as side scripts."""
    of_a_gpu = (m.name for m in modules if m.obstacle == "no-gpu" and not m.is_a_rock)
    stopped = always_requiring(survey.trace, of_a_gpu)
    others = [script for script in survey.served if script not in stopped]
    if survey.named or len(others) in (0, len(survey.served)):
        return modules
    uses = survey.tree.trace(others).uses
    return [
        m if m.name in uses or m.obstacle or m.is_a_rock else replace(m, side=True) for m in modules
    ]
