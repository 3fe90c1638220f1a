"""Where an install is not, or will not be, as a lock file has it."""

import os
from collections.abc import Iterator
from pathlib import Path

from rebuild.install.lock_file import OURS, LockFile
from rebuild.plan.inputs import PlanInputs
from rebuild.plan.reasons import find_reasons
from rebuild.recipe.book import RecipeBook
from rebuild.resolve.lock_contents import locked_library
from rebuild.sources.checkout import read_folder
from rebuild.sources.selection import select
from rebuild.system.text import listed, some


def departures(inputs: PlanInputs) -> Iterator[str]:
    if not (file := inputs.facts.lock_file):
        return
    lock, installed, built = inputs.lock, inputs.facts.installed, find_reasons(inputs)
    targets, cuda = tuple(map(str, lock.targets)), str(lock.conditions.cuda)
    if file.targets and targets and (targets, cuda) != (file.targets, file.toolkit):
        yield (
            f"The lock file was built for {listed(file.targets)} with CUDA {file.toolkit}, and "
            f"this install is for {listed(targets)} with CUDA {cuda}."
        )
    if lock.conditions.lua_heap != file.lua_heap:
        yield f"The lock file has the {file.lua_heap} heap, and this install gets the other."
    for name in (name for name in file.sources if name in lock.sources):
        yield from _of_libraries(name, inputs, file, stays=name not in built)
        origin, locked = lock.sources[name].origin, file.sources[name]
        if locked.location == OURS and origin and origin.identity != locked.identity:
            yield f"{name} comes with rebuild, and the lock file has another version of it."
        for path in inputs.book.users_files[name].keys() - {Path(r.path) for r in file.recipes}:
            yield f"{name} follows {path}, and not only the lock file."
        if name in installed and name not in built and (edited := installed[name].edited):
            yield f"Your edits to {some(edited)} stay, and the lock file has none."
    without_recipe = file.sources.keys() - {recipe.name for recipe in file.recipes}
    for recipe in (r for r in inputs.facts.install.stored_lock.recipes if r.name in without_recipe):
        yield f"{recipe.name} no longer follows {recipe.path}, which the lock file does not have."
    yield from changed_folders(file, inputs.book)
    if file.by_hand:
        yield f"The lock file cannot bring what was installed by hand: {some(file.by_hand, 12)}."
    if others := [name for name in installed if name not in (*file.sources, *file.by_hand)]:
        yield f"The install keeps what the lock file does not name: {some(others, 12)}."


def missing_secrets(inputs: PlanInputs) -> Iterator[str]:
    """For what is built from a lock's copy. An install has its rocks' own rockspecs."""
    file, own = inputs.facts.lock_file, inputs.book.users_files
    lock = file or inputs.facts.install.stored_lock
    names = [name for name, rock in lock.rocks.items() if file and rock.lacks_secrets]
    for recipe in (recipe for recipe in lock.recipes if recipe.lacks_secrets):
        path = Path(recipe.path)
        names += [recipe.name] if own.get(recipe.name, {}).get(path, path) != path else []
    for name in sorted({*names} & find_reasons(inputs).keys()):
        yield f"{name} is built from a copy in which URLs lack their logins, keys and tokens."


def changed_folders(file: LockFile, book: RecipeBook) -> Iterator[str]:
    """The source folders that are here, and have moved on."""
    for name, origin in file.to_fetch.items():
        if origin.kind != "folder" or not os.path.isdir(folder := Path(origin.location)):
            continue
        if name in file.rocks:
            digest = select(folder, fetched=False).digest()
        else:
            digest = read_folder(folder, book.recipes[name]).digest
        if digest != origin.identity:
            yield (
                f"{folder} has changed since {name} was built from it. To take the change, run "
                f"'rebuild {name} --force' and then 'rebuild lock'."
            )


def _of_libraries(name: str, inputs: PlanInputs, file: LockFile, *, stays: bool) -> Iterator[str]:
    toolchain, stored = inputs.lock.toolchain, inputs.facts.install.stored_lock
    coming = {download.name for download in toolchain.downloads}
    hint = "" if inputs.config.fetch_toolchain else " Add --fetch-toolchain to get it."
    for library in inputs.book.recipes[name].libraries:
        found = toolchain.libraries.get(library)
        have = stored.libraries.get(library.name) if stays else None
        have = have or locked_library(library, str(found.file) if found else None)
        want = file.libraries.get(library.name)
        if want and want != have and library.name not in coming:
            yield f"{name} does not get the lock file's {listed(want.packages)}.{hint}"
