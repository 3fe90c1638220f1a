"""Each command is one call to a public function, and a report of what it returned."""

from __future__ import annotations

import sys
from argparse import Namespace
from contextlib import closing
from typing import Any

import rebuild
from rebuild.cli import reports
from rebuild.cli.arguments import chosen, make_parser
from rebuild.cli.output import Report
from rebuild.cli.project_report import project_report
from rebuild.errors import did_you_mean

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

    if given.if_no_recipe and not did_you_mean(given.names[0], rebuild.list_recipes(options).files):
        raise given.if_no_recipe
    from rebuild.cli.progress import Display

    with closing(Display(verbose=bool(given.verbose), quiet=bool(given.quiet))) as progress:
        call = _on_cluster if given.command.startswith("cluster") else _on_install
        return call(given, options, chosen(given, *_KEYWORDS.split()) | {"progress": progress})


def _on_install(given: Namespace, options: rebuild.Options, more: dict[str, Any]) -> Report:
    match given.command:
        case "build" if not given.dry_run:
            return reports.build(rebuild.build(given.names, options, **more))
        case "build" | "plan":
            return reports.plan(rebuild.plan_build(given.names, options), given.verbose)
        case "add":
            return reports.build(rebuild.add_rocks(given.rocks, options, **more), given.verbose)
        case "remove":
            return reports.build(rebuild.remove_rocks(given.installed, options, **more))
        case "project":
            return project_report(
                rebuild.build_project(given.project, options, **more), given.verbose
            )
        case "lock":
            return reports.locked(rebuild.lock_install(given.lock, options))
        case "sync":
            return reports.build(rebuild.sync_install(given.lock, options, **more), given.verbose)
        case "fetch":
            return reports.fetched(rebuild.fetch(given.wanted, given.to, options, **more))
        case "exec":
            status = rebuild.run_in_build_environment(given.words, options, **more)
            return Report([], {"status": status}, status=status)
        case "recipes":
            book = rebuild.list_recipes(options)
            return reports.recipe(book, given.name) if given.name else reports.recipes(book)
        case "verify":
            return reports.verification(rebuild.verify_install(options, **more))
        case "doctor":
            return reports.diagnosis(rebuild.doctor(options))
        case "repair":
            return reports.repair(rebuild.repair(options, **more))
        case "generations":
            return reports.generations(rebuild.list_generations(options))
        case "rollback":
            return reports.rollback(rebuild.rollback(given.number, options))
        case "gc":
            limits = chosen(given, "keep_days", "dry_run")
            if given.cache_size is not None:
                limits["cache_bytes"] = int(given.cache_size * 1e9)
            collected = rebuild.collect_garbage(given.numbers, options, **limits)
            return reports.collection(collected, bool(given.dry_run))
        case "export":
            return reports.export(rebuild.export_bundle(given.file, options, **more))
        case _:
            return reports.imported(rebuild.import_bundle(given.file, options, **more))


def _on_cluster(given: Namespace, options: rebuild.Options, more: dict[str, Any]) -> Report:
    from rebuild.cli import cluster_reports
    from rebuild.cluster.refusal import GroupsError

    nodes = rebuild.Nodes(**chosen(given, *rebuild.Nodes.__dataclass_fields__))
    match given.command:
        case "cluster survey":
            found = rebuild.survey_cluster(nodes, probe=not given.no_probe, **more)
            return cluster_reports.survey(found)
        case "cluster verify":
            return cluster_reports.outcome(rebuild.verify_cluster(nodes, options, **more))
        case "cluster rollback":
            back = rebuild.rollback_cluster(nodes, given.number, options, **more)
            return cluster_reports.rollback(back)
        case "cluster gc":
            cleaned = rebuild.collect_cluster_garbage(nodes, given.numbers, options, **more)
            return cluster_reports.cleanup(cleaned, dry_run=bool(given.dry_run))
    try:
        done = rebuild.deploy_cluster(given.names, nodes, options, **more)
    except GroupsError as error:
        error.add_flags([f"--{name}" for name in chosen(given, "json", "verbose", "quiet")])
        return cluster_reports.refusal(error)
    return cluster_reports.deployment(done, dry_run=bool(given.dry_run))


def _completion(shell: str) -> Report:
    import shtab

    script = shtab.complete(make_parser(), shell)
    return Report(script.splitlines(), {"script": script})
