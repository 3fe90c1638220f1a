"""Each command is one call to a public function, and a report of what it returned."""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import closing
from typing import TYPE_CHECKING

import rebuild
from rebuild.cli import reports
from rebuild.cli.arguments import chosen, make_parser
from rebuild.cli.output import Report
from rebuild.cli.project_report import project_report

if TYPE_CHECKING:
    from rebuild.events import Progress

# Options that go to a function under their own names. The parser gives each command only its own.
_KEYWORDS = """dry_run with_packages without_packages date full test_timeout into gpu_optional
    keep_days strict build_on build_partition"""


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
            return _on_cluster(given, options, progress)
        return _on_install(given, options, progress)


def _on_install(given: Namespace, options: rebuild.Options, progress: Progress) -> Report:
    more = chosen(given, *_KEYWORDS.split())
    match given.command:
        case "build" if not given.dry_run:
            return reports.build(rebuild.build(given.names, options, progress=progress))
        case "build" | "plan":
            return reports.plan(rebuild.plan_build(given.names, options), verbose=given.verbose)
        case "add":
            added = rebuild.add_rocks(given.rocks, options, progress=progress, **more)
            return reports.build(added, verbose=given.verbose)
        case "remove":
            gone = rebuild.remove_rocks(given.installed, options, progress=progress, **more)
            return reports.build(gone)
        case "project":
            done = rebuild.build_project(given.project, options, progress=progress, **more)
            return project_report(done, verbose=given.verbose)
        case "lock":
            return reports.locked(rebuild.lock_install(given.lock, options))
        case "sync":
            made = rebuild.sync_install(given.lock, options, progress=progress, **more)
            return reports.build(made, verbose=given.verbose)
        case "fetch":
            filled = rebuild.fetch(given.wanted, given.to, options, progress=progress, **more)
            return reports.fetched(filled)
        case "exec":
            status = rebuild.run_in_build_environment(given.words, options, progress=progress)
            return Report([], {"status": status}, status=status)
        case "recipes":
            book = rebuild.list_recipes(options)
            return reports.recipe(book, given.name) if given.name else reports.recipes(book)
        case "verify":
            return reports.verification(rebuild.verify_install(options, progress=progress, **more))
        case "doctor":
            return reports.diagnosis(rebuild.doctor(options))
        case "repair":
            return reports.repair(rebuild.repair(options, progress=progress, **more))
        case "generations":
            return reports.generations(rebuild.list_generations(options))
        case "rollback":
            return reports.rollback(rebuild.rollback(given.number, options))
        case "gc":
            if given.cache_size is not None:
                more["cache_bytes"] = int(given.cache_size * 1e9)
            collected = rebuild.collect_garbage(given.numbers, options, **more)
            return reports.collection(collected, bool(given.dry_run))
        case "export":
            return reports.export(rebuild.export_bundle(given.file, options, progress=progress))
        case _:
            return reports.imported(rebuild.import_bundle(given.file, options, progress=progress))


def _on_cluster(given: Namespace, options: rebuild.Options, progress: Progress) -> Report:
    from rebuild.cli import cluster_reports
    from rebuild.cluster.refusal import GroupsError

    more = chosen(given, *_KEYWORDS.split())
    nodes = rebuild.Nodes(
        **chosen(given, "slurm", "partition", "nodes", "ssh_config", "timeout", "wait"),
        slurm_options=given.slurm_option or (),
    )
    match given.command:
        case "cluster survey":
            found = rebuild.survey_cluster(nodes, probe=not given.no_probe, progress=progress)
            return cluster_reports.survey(found)
        case "cluster verify":
            checked = rebuild.verify_cluster(nodes, options, progress=progress, **more)
            return cluster_reports.outcome(checked)
        case "cluster rollback":
            back = rebuild.rollback_cluster(nodes, given.number, options, progress=progress)
            return cluster_reports.rollback(back)
        case "cluster gc":
            cleaned = rebuild.collect_cluster_garbage(
                nodes, given.numbers, options, progress=progress, **more
            )
            return cluster_reports.cleanup(cleaned, dry_run=bool(given.dry_run))
    try:
        done = rebuild.deploy_cluster(given.names, nodes, options, progress=progress, **more)
    except GroupsError as error:
        display = [f"--{name}" for name in chosen(given, "json", "verbose", "quiet")]
        return cluster_reports.refusal(error, display)
    return cluster_reports.outcome(done, dry_run=bool(given.dry_run))


def _completion(shell: str) -> Report:
    import shtab

    script = shtab.complete(make_parser(), shell)
    return Report(script.splitlines(), {"script": script})
