# The public names, one on each line. Type checkers read this file, and so does __init__.py.
from rebuild.cluster.deploy import deploy_cluster as deploy_cluster
from rebuild.cluster.gc import collect_cluster_garbage as collect_cluster_garbage
from rebuild.cluster.queries import survey_cluster as survey_cluster
from rebuild.cluster.queries import verify_cluster as verify_cluster
from rebuild.cluster.rollback import rollback_cluster as rollback_cluster
from rebuild.cluster.selection import Nodes as Nodes
from rebuild.commands.add import add_rocks as add_rocks
from rebuild.commands.add import remove_rocks as remove_rocks
from rebuild.commands.build import build as build
from rebuild.commands.build import plan_build as plan_build
from rebuild.commands.exec_command import run_in_build_environment as run_in_build_environment
from rebuild.commands.export_import import export_bundle as export_bundle
from rebuild.commands.export_import import import_bundle as import_bundle
from rebuild.commands.fetch import fetch as fetch
from rebuild.commands.gc import collect_garbage as collect_garbage
from rebuild.commands.generations import list_generations as list_generations
from rebuild.commands.generations import rollback as rollback
from rebuild.commands.lock import lock_install as lock_install
from rebuild.commands.lock import sync_install as sync_install
from rebuild.commands.model import convert_model_to_cpu as convert_model_to_cpu
from rebuild.commands.model import export_model_weights as export_model_weights
from rebuild.commands.model import inspect_model as inspect_model
from rebuild.commands.model import model_needs as model_needs
from rebuild.commands.project import build_project as build_project
from rebuild.commands.queries import detect as detect
from rebuild.commands.queries import doctor as doctor
from rebuild.commands.queries import list_recipes as list_recipes
from rebuild.commands.queries import verify_install as verify_install
from rebuild.commands.repair import repair as repair
from rebuild.cuda.coverage import inspect_files as inspect_files
from rebuild.diagnose.explain import explain_log as explain_log
from rebuild.errors import RebuildError as RebuildError
from rebuild.errors import UsageError as UsageError
from rebuild.events import Event as Event
from rebuild.request import Options as Options

__version__: str
