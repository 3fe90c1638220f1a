"""Each command is one call to a public function, and a report of what it returned."""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import closing
from typing import TYPE_CHECKING

import rebuild
from rebuild.cli import reports
from rebuild.cli.arguments import chosen, make_parser
from rebuild.cli.fetch_report import fetch_report
from rebuild.cli.output import Report
from rebuild.cli.project_report import project_report

if TYPE_CHECKING:
    from rebuild.events import Progress


def run(given: Namespace) -> Report:
    match given.command:
        case "explain":
            log = sys.stdin.buffer if given.log == "-" else given.log
            return reports.explanation(rebuild.explain_log(log))
        case "inspect":
            found = rebuild.inspect_files(given.paths, **chosen(given, "arch", "driver_cuda"))
            return reports.inspection(found)
        case "model":
            from rebuild.cli import model_report

            return model_report.run(given)
        case "completion":
            return _completion(given.shell)
        case "detect":
            return reports.machine(rebuild.detect())
    options = rebuild.Options(**chosen(given, *rebuild.Options.__dataclass_fields__))

    from rebuild.cli.progress import Display

    with closing(Display(verbose=bool(given.verbose), quiet=bool(given.quiet))) as progress:
        if given.command.startswith("cluster"):
            from rebuild.cli import cluster_commands

            return cluster_commands.run(given, options, progress)
        return _on_install(given, options, progress)


def _on_install(given: Namespace, options: rebuild.Options, progress: Progress) -> Report:
    dry_run = bool(getattr(given, "dry_run", False))
    match given.command:
        case "build" if not dry_run:
            return reports.build(rebuild.build(given.names, options, progress=progress))
        case "build" | "plan":
            return reports.plan(rebuild.plan_build(given.names, options), verbose=given.verbose)
        case "add":
            more = chosen(given, "with_packages", "without_packages", "dry_run")
            added = rebuild.add_rocks(given.rocks, options, progress=progress, **more)
            return reports.build(added, verbose=given.verbose)
        case "remove":
            gone = rebuild.remove_rocks(
                given.installed, options, dry_run=dry_run, progress=progress
            )
            return reports.build(gone)
        case "project":
            more = chosen(given, "date", "dry_run")
            done = rebuild.build_project(given.project, options, progress=progress, **more)
            return project_report(done, verbose=given.verbose)
        case "lock":
            return reports.locked(rebuild.lock_install(given.lock, options))
        case "sync":
            made = rebuild.sync_install(given.lock, options, dry_run=dry_run, progress=progress)
            return reports.build(made, verbose=given.verbose)
        case "fetch":
            more = chosen(given, "with_packages")
            filled = rebuild.fetch(given.wanted, given.to, options, progress=progress, **more)
            return fetch_report(filled)
        case "exec":
            status = rebuild.run_in_build_environment(given.words, options, progress=progress)
            return Report([], {"status": status}, status=status)
        case "recipes":
            book = rebuild.list_recipes(options)
            return reports.recipe(book, given.name) if given.name else reports.recipes(book)
        case "verify":
            more = chosen(given, "full", "test_timeout")
            return reports.verification(rebuild.verify_install(options, progress=progress, **more))
        case "doctor":
            return reports.diagnosis(rebuild.doctor(options))
        case "repair":
            more = chosen(given, "into", "gpu_optional", "dry_run")
            return reports.repair(rebuild.repair(options, progress=progress, **more))
        case "generations":
            return reports.generations(rebuild.list_generations(options))
        case "rollback":
            return reports.rollback(rebuild.rollback(given.number, options))
        case "gc":
            more = chosen(given, "keep_days")
            if given.cache_size is not None:
                more["cache_bytes"] = int(given.cache_size * 1e9)
            collected = rebuild.collect_garbage(given.numbers, options, dry_run=dry_run, **more)
            return reports.collection(collected, dry_run)
        case "export":
            return reports.export(rebuild.export_bundle(given.file, options, progress=progress))
        case _:
            return reports.imported(rebuild.import_bundle(given.file, options, progress=progress))


def _completion(shell: str) -> Report:
    import shtab

    script = shtab.complete(make_parser(), shell)
    return Report(script.splitlines(), {"script": script})
