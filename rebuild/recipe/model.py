"""What a recipe file may say. `docs/reference/recipes.md` is generated from these descriptions."""

import operator
import os
import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from rebuild.system import logins
from rebuild.system.validation import Table

NAME = r"^[a-z0-9][a-z0-9._+-]*$"
# The recipe that every other one needs without saying so.
INTERPRETER = "luajit"
PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
PLACEHOLDERS = ("prefix", "arch_bin", "arch_ptx", "gencode")

_COMPARE = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_BOUND = re.compile(r"\s*(>=|<=|==|>|<|)\s*(\d{1,2})(?:\.(\d{1,2}))?\s*", re.ASCII)


def in_range(version: tuple[int, int], bounds: str) -> bool:
    """Whether a version meets bounds such as `>=9,<11.2`. A bare major means all its minors."""
    verdicts = []
    for text in bounds.split(",") if bounds else ():
        bound = _BOUND.fullmatch(text)
        if not bound:
            raise ValueError(f"'{text}' is not a bound such as '>=9.0'")
        limit = tuple(int(part) for part in bound.groups()[1:] if part)
        verdicts.append(_COMPARE.get(bound[1], operator.eq)(version[: len(limit)], limit))
    return all(verdicts)


def _range(bounds: str) -> str:
    in_range((0, 0), bounds)
    return bounds


def _inside(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or path.startswith("/") or ".." in parts or "\0" in path:
        raise ValueError(f"'{path}' must be a relative path that stays inside its folder")
    if any("**" in part and part != "**" for part in parts):
        raise ValueError(f"in '{path}', ** must stand alone between slashes")
    return path


def _beside_recipe(path: Path, info: ValidationInfo) -> Path:
    """The context lists the recipe's folder, then those of the recipes that it may build on."""
    places = [Path(folder, os.path.expanduser(path)) for folder in info.context or ["."]]
    return Path(os.path.abspath(next((p for p in places if os.path.exists(p)), places[0])))


def _existing_file(path: Path) -> Path:
    if not os.path.isfile(path):
        raise ValueError(f"there is no file {path}")
    return path


def _template(text: str) -> str:
    if unknown := set(PLACEHOLDER.findall(text)) - set(PLACEHOLDERS):
        raise ValueError(f"{{{min(unknown)}}} is none of the placeholders {PLACEHOLDERS}")
    return text


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from error
    return text


def _existing_folder(path: Path) -> Path:
    if not os.path.isdir(path):
        raise ValueError(f"there is no folder {path}")
    return path


def _lower(name: Any) -> Any:
    return name.lower() if isinstance(name, str) else name


Name = Annotated[str, Field(pattern=NAME), BeforeValidator(_lower)]
LinkName = Annotated[str, Field(pattern=f"(?i){NAME}")]
Identifier = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Range = Annotated[str, AfterValidator(_range)]
Inside = Annotated[str, AfterValidator(_inside)]
Place = Annotated[Path, AfterValidator(_beside_recipe)]
File = Annotated[Place, AfterValidator(_existing_file)]
Folder = Annotated[Place, AfterValidator(_existing_folder)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Url = Annotated[str, Field(pattern=r"^([^\x00-][^\x00]*)?$"), AfterValidator(logins.take)]
Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
Heap = Literal["small", "large"]
Template = Annotated[str, Field(pattern=r"^[^\x00]*$"), AfterValidator(_template)]


def _key(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class When(Table):
    """Conditions, all of which must hold."""

    cuda: Range = _key("", "The toolkit's version, such as `>=9,<11`.")
    target: Range = _key("", "Bounds such as `>=7.0`, for a target or a card that its PTX serves.")
    file: Inside | None = _key(None, "A pattern that matches in the package's source.")
    lua_heap: Heap | None = _key(None, "The interpreter's heap: `small` or `large`.")
    processor: str = _key("", "The machine's, as `uname -m` prints it.")


class Unfit(Table):
    """A sign that a checkout's folder will not do. The pinned commit then takes its place."""

    file: Inside = _key(..., "The file, in the package's source.")
    lacks: str = _key(..., "Text that only a fit version has in it.")
    lua_heap: Heap | None = _key(None, "It matters only for this heap.")
    why: str = _key(..., "The reason, for messages.")


class Fallback(Table):
    """The source for the cases that the pinned commit does not serve."""

    unless: When = _key(..., "The heap and the processor that the pinned commit serves.")
    git: Url = _key(..., "The repository's URL.")
    commit: Commit = _key(..., "The commit, in full.")
    warning: str = _key(..., "What the plan says when it is used.")


class Source(Table):
    """Where the code is."""

    git: Url | None = _key(None, "The repository's URL.")
    commit: Commit | None = _key(None, "The pinned commit, in full.")
    subfolder: Inside | None = _key(None, "Its folder in that repository, if not the top.")
    fallback: Fallback | None = _key(None, "Another repository, for some cases.")
    path: Place | None = _key(None, "A local folder, from the recipe's; it wins over `git`.")
    folder: Inside | None = _key(None, "Its folder in a `--source` checkout; that wins over both.")
    kept: Place | None = _key(
        None, "A copy of the source, as an archive. It wins over `git` and `folder`."
    )
    taken_from: Url = _key("", "The folder or URL that `kept` is a copy of, if not `git`.")
    packed: bool | None = _key(None, "Whether that was an archive. By default its name tells.")
    sha256: str = _key("", "A digest of what that held.", pattern=r"^([0-9a-f]{64})?$")
    stale: tuple[Inside, ...] = _key(
        (), "Files that an earlier build left. They are removed first."
    )
    optional: bool = _key(False, "A checkout that has no such folder does not need it.")
    generated: tuple[str, ...] = _key((), "Names of installed Lua files that the build writes.")
    unfit: tuple[Unfit, ...] = _key((), "When to pass over a checkout's folder.")

    @property
    def commits(self) -> tuple[str | None, ...]:
        return self.commit, self.fallback.commit if self.fallback else None

    @model_validator(mode="after")
    def _is_somewhere(self) -> Self:
        if bool(self.git) != bool(self.commit):
            raise ValueError("git and commit go together")
        if self.kept and not (self.git or self.sha256):
            raise ValueError("kept needs git and commit, or sha256")
        if not (self.git or self.path or self.folder or self.kept):
            raise ValueError("give git and commit, path, or folder")
        return self


class Build(Table):
    """How it builds."""

    kind: Literal["luarocks", "cmake", "make"] = _key(
        "luarocks", "`luarocks make`, plain CMake, or plain make."
    )
    rockspec: Inside | None = _key(
        None, "The rockspec, in the source or else beside the recipe; else any named for the rock."
    )
    make: tuple[str, ...] = _key((), "For plain make: its arguments.")
    install: dict[Inside, Inside] = _key(
        {}, "Patterns in the built source, each with its file or `folder/` in the prefix."
    )
    links: dict[Inside, Inside] = _key({}, "Symlinks in the prefix, each with a name beside it.")
    compiles: bool = _key(True, "False for pure Lua, which needs no compiler.")
    compiler_at_run_time: bool = _key(False, "It runs gcc on a header when it is loaded.")
    owns: tuple[Inside, ...] = _key((), "Patterns for what it installs behind luarocks' back.")
    exports: tuple[Inside, ...] = _key(
        (), "Patterns for its CMake export files. Libraries outside the prefix are taken out."
    )
    memory_mb: int = _key(300, "Memory for one compiler job.", ge=1)
    disk_mb: int = _key(20, "Disk for building and installing; with `[gpu]`, per target.", ge=1)
    seconds: float = _key(1, "Compile time on one core; with `[gpu]`, per target.", gt=0, le=1e6)
    slow_files: dict[Inside, Annotated[float, Field(gt=0, le=1e6)]] = _key(
        {}, "Patterns for the names of files, each with its seconds. The slowest go first."
    )
    lto: bool = _key(False, "Optimise at link time, on several cores, if the compiler can.")
    headers: dict[Inside, Inside] = _key(
        {}, "Patterns in the configured source, each with its `folder/` in the prefix."
    )
    links_after: tuple[Name, ...] = _key(
        (), "Those of `depends` that only the link waits for, but for their `build.headers`."
    )


class Limit(Table):
    """A sign, in a source folder, of a version that only some toolkits can build."""

    file: Inside = _key(..., "The file, in the package's source.")
    has: str = _key(..., "Text that such a version has in it.")
    lacks: tuple[str, ...] = _key((), "Texts that only a mended version has in it.")
    cuda: Range = _key(..., "The toolkits that can build such a version.")
    why: str = _key(..., "The reason, for messages.")


class Gpu(Table):
    """Present when the package needs the CUDA toolkit."""

    files: tuple[Inside, ...] = _key(
        (),
        "Patterns for its GPU libraries in the prefix, of which one must match. If empty, it need "
        "not hold kernels, and all that it installs is checked.",
    )
    optional: bool = _key(False, "In an install with no GPU packages, build it without CUDA.")
    cuda: Range = _key("", "The toolkits that can build it, such as `>=7.0`.")
    libraries: tuple[Identifier, ...] = _key((), "Toolkit libraries it links, such as `cublas`.")
    limits: tuple[Limit, ...] = _key((), "Narrower bounds, for old versions.")
    compress: bool = _key(False, "Compress its GPU code.")
    host_optimisation: Literal["", "-O0", "-O1", "-O2", "-O3"] = _key(
        "", "For the host's half of `.cu` files. If empty, the package's own."
    )


class Preferred(Table):
    """The better of two builds of a library. Either can take the other's place."""

    kind: str = _key(..., "What messages call it, such as `OpenMP build`.")
    file: Inside = _key(..., "The name by which the loader asks for either.")
    links: tuple[str, ...] = _key(..., "Only it links a library whose name starts so.")
    folders: tuple[str, ...] = _key((), "Patterns for the folders where systems keep it.")
    otherwise: str = _key(..., "What goes wrong with the other.")


class Accepted(Table):
    """The versions of a library that will do."""

    header: Inside = _key(..., "The header that states the version.")
    matches: Pattern = _key(..., "A regular expression that only a fit one's has a match for.")
    otherwise: str = _key("", "What goes wrong with the others.")


class GpuLibrary(Table):
    """A library with kernels of its own. It must fit the toolkit and the targets."""

    files: tuple[Inside, ...] = _key(..., "The names that it may have, the best first.")
    kernels: tuple[Inside, ...] = _key(..., "Patterns for the files beside it that hold them.")
    cuda_version: Identifier = _key(..., "Its function that returns the CUDA it was built with.")
    variables: tuple[Identifier, ...] = _key((), "Variables by which people say where it is.")
    wheel: Inside | None = _key(None, "Its folder among Python's packages.")
    conda: dict[str, tuple[str, ...]] = _key({}, "For each major CUDA, its conda-forge packages.")
    conda_targets: Range = _key("", "The targets that those have code for, such as `>=5.0`.")
    other_targets: str = _key("", "Where to get one with code for the others.")
    download_mb: int = _key(20, "The size of those, for the plan.", ge=1)
    licence: str = _key("", "What the user must know before they are fetched.")

    def __hash__(self) -> int:
        return hash(self.files)


class Library(Table):
    """A C library or a program that the package needs."""

    name: Name = _key(..., "What messages call it.")
    header: Inside | None = _key(None, "A header that the compiler must find.")
    link: tuple[LinkName, ...] = _key((), "Names to link; any one will do.")
    program: LinkName | None = _key(None, "In place of `link`: a program that the package runs.")
    prefixes: tuple[Path, ...] = _key((), "Further places to look, each with a `lib` folder.")
    conda: tuple[str, ...] = _key((), "The conda-forge packages that `--fetch-toolchain` gets.")
    download_mb: int = _key(20, "The size of those, for the plan; 0 if it is not known.", ge=0)
    given: bool = _key(
        False, "As with `--with`: all that `conda` has is used, and is fetched without asking."
    )
    accepted: Accepted | None = _key(None, "The versions that will do, if not all.")
    opened: bool = _key(False, "Lua opens it by name, so the install gets a copy.")
    gpu: GpuLibrary | None = _key(None, "Present when it holds GPU code.")
    without: str = _key("", "What is lost without it. Given this, the build goes on and warns.")
    if_present: Identifier | None = _key(
        None,
        "The CMake package by which the build takes it if it is there. No one is warned if not.",
    )
    prefer: Preferred | None = _key(None, "The build of it to use where there is a choice.")

    @model_validator(mode="after")
    def _can_be_found(self) -> Self:
        if self.given and not self.conda:
            raise ValueError("given needs conda")
        if not self.link and (self.opened or self.prefer or self.gpu):
            raise ValueError("opened, prefer and gpu need link")
        if not (self.link or self.header or self.program or self.given):
            raise ValueError("give link, header or program")
        return self


class Edit(Table):
    """A replacement in the work copy."""

    file: Inside = _key(..., "The file, or a pattern for it, in the package's source.")
    anchor: str = _key(..., "The text to replace. Any spacing matches any other.", pattern=r"\S")
    replacement: str = _key(..., "What takes its place, wherever it occurs.")
    why: str = _key(..., "The reason, for the report.")
    preamble: File | None = _key(None, "A file that is put at the top, if the anchor is found.")
    check: str = _key("", "The recipe's check that proves it. A build without it is not checked.")


class Expected(Table):
    """Text that shows the source to be one that the edits are right for. It is not changed."""

    file: Inside = _key(..., "The file, in the package's source.")
    anchor: str = _key(..., "The text. Any spacing matches any other.", pattern=r"\S")


class Cure(Table):
    """Marks settings without which results are wrong. `repair` rebuilds what lacks them."""

    name: Name = _key(..., "What the install's record calls it. Never change it.")
    cause: Name = _key(..., "The cause that `doctor` gives.")
    without: str = _key(..., "What goes wrong without it, in a sentence.")
    check: str = _key("", "The name of the recipe's check that shows the fault.")


class Setting(Table):
    """Flags and changes, applied when the conditions hold."""

    when: When = _key(When(), "The conditions.")
    inherited: bool = _key(False, "Also for the GPU packages that are compiled against this one.")
    env: dict[Identifier, Template] = _key({}, "Environment variables.")
    cmake: dict[Identifier, Template] = _key({}, "CMake variables, for every configure step.")
    nvcc_flags: tuple[Template, ...] = _key((), "Flags for every call of nvcc.")
    nvcc_headers: tuple[File, ...] = _key((), "Headers forced into every `.cu` file.")
    c_flags: tuple[Template, ...] = _key((), "Flags for every call of the C compiler.")
    c_headers: tuple[File, ...] = _key((), "Headers forced into every C file.")
    cxx_flags: tuple[Template, ...] = _key((), "Flags for every call of the C++ compiler.")
    header_folders: tuple[Folder, ...] = _key((), "Folders that all compilers search first.")
    hide: tuple[Inside, ...] = _key((), "Patterns in the prefix that the build must not see.")
    edits: tuple[Edit, ...] = _key((), "Anchored edits.")
    all_or_none: bool = _key(
        False, "Make none of the edits, unless each anchor occurs exactly once in its file."
    )
    expects: tuple[Expected, ...] = _key((), "With `all_or_none`: what else the source must have.")
    patches: tuple[File, ...] = _key((), "Patch files, as `git diff` writes them.")
    memory_mb: int = _key(0, "Memory for one compiler job, if that is then more.", ge=0)
    cure: Cure | None = _key(None, "Given this, a package that was built without is faulty.")
    optional: bool = _key(
        False,
        "Results are the same without it. Nothing is rebuilt to get it, its edits come after all "
        "others, and an absent anchor is never an error.",
    )

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.expects and not self.all_or_none:
            raise ValueError("expects needs all_or_none = true")
        if self.cure and self.optional:
            raise ValueError("a cure cannot be optional")
        if self.inherited and (self.edits or self.patches):
            raise ValueError("edits and patches cannot be inherited")
        return self


class Load(Table):
    """The load check. It must pass without a GPU."""

    require: tuple[str, ...] | None = _key(
        None, "Lua modules to require. By default the rock's name, unless it has `[gpu]`."
    )
    open: tuple[Inside, ...] = _key((), "Patterns for libraries to open, besides `gpu.files`.")
    as_installed: bool = _key(
        False, "Load torch, then the libraries and the main modules that the rock installed."
    )
    needs_gpu: bool = _key(False, "Those modules start CUDA, so they load only on a GPU.")


class Check(Table):
    """Lua that raises an error if the package computes wrongly."""

    name: str = _key(..., "What the report calls it.")
    lua: str = _key(
        ...,
        "The code. It may call `close(got, want)`, `skip(reason)` and `differs(text)`. The last "
        "fails at the shipped pins, and elsewhere is a warning. For code that uses it, `pinned` "
        "tells which.",
    )
    prelude: File | None = _key(None, "A Lua file that is put before it.")
    data: File | None = _key(None, "A text file, which the code finds in the variable `data`.")
    lua_heap: Heap | None = _key(None, "Run it only for this heap.")
    of_interpreter: bool = _key(False, "A failure is the interpreter's fault, not the package's.")
    gpu: bool = _key(False, "Run it on each model of GPU that is present.")
    warning: str = _key(
        "", "Given this, a failure is only a warning, with this text, unless `pinned` is true."
    )


class Suite(Table):
    """The package's own tests, for `verify --full`."""

    prelude: File | None = _key(None, "A Lua file that is put before `list` and before `run`.")
    list: str = _key(..., "Lua that returns the tests' names.")
    run: str = _key(..., "Lua that runs the test in the variable `name`, and raises if it fails.")
    needs: dict[str, str] = _key({}, "What a test may lack, with the text that then appears.")
    known_wrong: dict[str, str] = _key({}, "Tests that fail on a good build, with the reason.")
    memory_mb: int = _key(1000, "What one test may take of memory, and of a GPU's.", ge=1)


class Recipe(Table):
    """One package. Its name is its file's."""

    format: Literal[1, 2, 3] = _key(3, "The version of this file format.")
    amend: bool = _key(False, "Change the recipe of the same name instead of replacing it.")
    summary: str = _key("", "One line for `rebuild recipes`.")
    rock: Name = _key(..., "The name that luarocks knows it by. By default the recipe's.")
    general_cures: bool = _key(False, "Give it the fixes for old rocks, as an added rock has.")
    depends: tuple[Name, ...] = _key((), "What it is compiled against, and is rebuilt with.")
    lua_depends: tuple[Name, ...] = _key((), "What it only requires from Lua.")
    source: Source = _key(..., "Where the code is.")
    build: Build = _key(Build(), "How it builds.")
    gpu: Gpu | None = _key(None, "Its GPU code.")
    libraries: tuple[Library, ...] = _key((), "C libraries and programs that it needs.")
    settings: tuple[Setting, ...] = _key((), "Conditional settings, in order.")
    load: Load = _key(Load(), "The load check.")
    checks: tuple[Check, ...] = _key((), "Checks of its results.")
    suite: Suite | None = _key(None, "Its own tests.")

    @property
    def needs(self) -> tuple[str, ...]:
        return self.depends + self.lua_depends

    @property
    def given(self) -> tuple[str, ...]:
        """The conda-forge packages that it gets whatever the machine has."""
        return tuple(spec for library in self.libraries if library.given for spec in library.conda)

    @property
    def must_hold_kernels(self) -> bool:
        return bool(self.gpu and self.gpu.files)

    @property
    def follows_the_targets(self) -> bool:
        """Whether it is rebuilt when the install's targets change, even if no one names it."""
        return bool(self.gpu and not self.gpu.files)

    @property
    def owned(self) -> tuple[str, ...]:
        """Patterns for the files that are its own, whatever luarocks' manifest says."""
        return self.build.owns + (self.gpu.files if self.gpu else ())


class Stack(Table):
    """A name for several recipes."""

    format: Literal[1, 2, 3] = _key(3, "The version of this file format.")
    amend: bool = _key(False, "Add to the stack of the same name instead of replacing it.")
    summary: str = _key("", "One line for `rebuild recipes`.")
    stack: tuple[Name, ...] = _key(..., "Recipes and other stacks.", min_length=1)

    @property
    def needs(self) -> tuple[str, ...]:
        return self.stack


def name_of_recipe(file: str | Path) -> str:
    return Path(file).stem.lower()
