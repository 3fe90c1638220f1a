"""Finds a source for each rock that is asked for, and for all that those need."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from rebuild.errors import RebuildError, did_you_mean
from rebuild.recipe.book import Derived
from rebuild.rocks.acquire import Acquirer, RockSource
from rebuild.rocks.catalogue import Catalogue
from rebuild.rocks.derive import derive, derive_fork
from rebuild.rocks.knowledge import is_only_guessed, known, rock_names, top_of
from rebuild.rocks.rockspec import BadRockspecError, Rockspec, read_rockspec, rockspecs_in
from rebuild.rocks.servers import Offer, Server, ServerError
from rebuild.rocks.versions import Dependency
from rebuild.system.download import file_name
from rebuild.system.logins import without_secrets
from rebuild.system.text import listed, some

_USER = "you"
# Each demand on a rock's version, with the rock that makes it.
Demands = list[tuple[str, Dependency]]


@dataclass
class Resolver:
    """`new` has the recipes derived so far, and `given` the sources that the user named.

    `first_named` is the server that stands first in the settings, which a mirror may have replaced.
    """

    catalogue: Catalogue
    acquirer: Acquirer
    servers: Sequence[Server]
    first_named: str = ""
    new: dict[str, Derived] = field(default_factory=dict)
    given: dict[str, RockSource] = field(default_factory=dict)
    _chosen: dict[str, RockSource] = field(default_factory=dict)
    _demands: dict[str, Demands] = field(default_factory=dict)
    _guesses: dict[str, str] = field(default_factory=dict)
    _rockspecs: dict[Offer, Rockspec] = field(default_factory=dict)
    _sources: dict[Offer, RockSource] = field(default_factory=dict)

    def resolve(self, wanted: Dependency, *, afresh: bool = False, by: str = _USER) -> None:
        """`afresh`: an installed rock of that name does not count. A failure changes nothing."""
        new, chosen = dict(self.new), dict(self._chosen)
        demands = {name: [*own] for name, own in self._demands.items()}
        try:
            self._meet(wanted, [by], afresh=afresh)
        except RebuildError:
            # Our caller holds this very dictionary.
            self.new.clear()
            self.new |= new
            self._chosen, self._demands = chosen, demands
            raise

    def take_as_chosen(self, sources: Iterable[RockSource]) -> None:
        """For rocks whose recipes are in `new` already."""
        self._chosen |= {source.rockspec.name: source for source in sources}

    def find(self, module: str) -> str | None:
        """The rock on a server that has this module, as far as can be told before building it.

        A guess is put to the first server alone: a large one has a stranger's rock of any name.
        """
        if not is_only_guessed(module):
            return self._find_on(self.servers, module)
        noted = self._mirrors_guesses.get(module) or self._mirrors_guesses.get(top_of(module))
        if rock := noted or self._find_on(self._first, module):
            self._guesses[module] = rock
        return rock

    def find_anywhere(self, module: str) -> str | None:
        """A rock to tell the user of, and not to build."""
        with suppress(RebuildError):
            return self._find_on(self.servers, module)
        return None

    def chosen_with(self, module: str) -> str | None:
        """The rock with this module, among those that are to be built anyway."""
        return next((n for n, s in self._chosen.items() if _may_give(s.rockspec, module)), None)

    def chosen_rockspec(self, rock: str) -> Rockspec | None:
        return self._chosen[rock].rockspec if rock in self._chosen else None

    def offers(self, name: str, owner: str = "") -> Iterator[Offer]:
        return (offer for server in self.servers for offer in server.part_of(owner).offers(name))

    def offers_taken(self) -> list[Offer]:
        return [o for o, source in self._sources.items() if self._chosen.get(o.name) is source]

    def guesses(self) -> dict[str, str]:
        """The modules that may lead to the rocks that were taken. A mirror has to remember them."""
        found: dict[str, str] = {}
        for offer in (o for o in self.offers_taken() if o in self._offers_for_a_guess(o.name)):
            modules = self._rockspec(offer).modules or [offer.name]
            found |= {top_of(module): offer.name for module in modules}
            found |= {module: rock for module, rock in self._guesses.items() if rock == offer.name}
        return found

    @property
    def _first(self) -> Sequence[Server]:
        place = self.first_named.rstrip("/")
        return [s for s in self.servers if s.place == place] if place else self.servers[:1]

    @cached_property
    def _mirrors_guesses(self) -> dict[str, str]:
        """Those that it noted, and the names of the rocks that it has from our first server."""
        if not ((mirror := self.acquirer.fetcher.mirror) and self.servers):
            return {}
        first = without_secrets(self.first_named.rstrip("/"))
        offers = (o for name in self.servers[0].names for o in self.servers[0].offers(name))
        names = (o.name for o in offers if f"{first}/{file_name(o.place)}" in mirror.contents.files)
        return {name: name for name in names} | mirror.contents.modules

    def _offers_for_a_guess(self, rock: str) -> Iterator[Offer]:
        servers = self.servers[:1] if rock in self._mirrors_guesses.values() else self._first
        return (offer for server in servers for offer in server.offers(rock))

    def _find_on(self, servers: Iterable[Server], module: str) -> str | None:
        for server in servers:
            if listing := server.rocks_with(module):
                return listing[0]
            for offer in (o for name in rock_names(module) for o in server.offers(name)[:1]):
                if _may_give(self._rockspec(offer), module):
                    return offer.name
        return None

    def _meet(self, wanted: Dependency, path: list[str], *, afresh: bool = False) -> None:
        name, demand = wanted.name, (path[-1], wanted)
        if name in path[1:]:
            raise RebuildError(
                f"these rocks need each other: {' -> '.join([*path[path.index(name) :], name])}",
                "Take one of those dependencies out, in a copy of its rockspec.",
            )
        if name in known().provided or name == "lua":
            return
        if demand not in (demands := self._demands.setdefault(name, [])):
            demands.append(demand)
        if name in self._chosen:
            if self._is_as_chosen(wanted):
                return
            del self._chosen[name], self.new[name]
        elif name not in self.given and not afresh and self._is_at_hand(wanted):
            return
        elif version := self.catalogue.version(name):
            demands += [need for need in self._installed_needs if need[1].name == name]
            is_a_fork = name in self.given or (wanted.owner and path == [_USER])
            if not (is_a_fork or self.catalogue.is_replaceable(name)):
                raise _conflict(name, demands, f"its recipe builds {version}")
        source = self._choose(name, demands)
        self._chosen[name], self.new[name] = source, self._derive(source, path)

    def _is_as_chosen(self, wanted: Dependency) -> bool:
        owners = {"", *(offer.owner for offer in self.offers_taken() if offer.name == wanted.name)}
        is_theirs = wanted.owner in owners or wanted.name in self.given
        return is_theirs and wanted.accepts(self._chosen[wanted.name].rockspec.version)

    def _is_at_hand(self, wanted: Dependency) -> bool:
        """An installed rock is a user's if that user's rockspec names the same source."""
        version = self.catalogue.version(wanted.name)
        if not (version and wanted.accepts(version)):
            return False
        if not wanted.owner:
            return True
        installed = self.catalogue.installed_rockspec(wanted.name)
        offers = (o for o in self.offers(wanted.name, wanted.owner) if o.version == version)
        return any(installed and self._rockspec(o).source == installed.source for o in offers)

    def _derive(self, source: RockSource, path: list[str]) -> Derived:
        """Its recipe, once all that it needs has one."""
        spec, catalogue = source.rockspec, self.catalogue
        if why := self._unfit(spec):
            raise RebuildError(f"{spec.name} {spec.version} {why}", "Name an older version of it.")
        if not catalogue.is_replaceable(spec.name):
            return derive_fork(source, catalogue)
        catalogue.refuse_old_bindings(source)
        above = [*path, spec.name]
        # What it merely uses must not close a circle.
        used = [rock for rock in catalogue.undeclared(source) if not self._needs(rock, above)]
        declared = self._without_stale(source)
        for need in (*declared, *map(Dependency, used)):
            self._meet(need, above)
        for need in (need for need in self._lacking(source) if need.name not in above):
            self._meet(need, above)
            used.append(need.name)
        needs = [need.name for need in declared if need.name not in known().provided] + used
        return derive(source, needs, catalogue, self.new)

    def _without_stale(self, source: RockSource) -> list[Dependency]:
        """A server's rockspec may still list what the source has long done without."""
        spec = source.rockspec
        file = rockspecs_in(source.folder).get(spec.name)
        was_fetched = spec.file.is_relative_to(self.acquirer.scratch)
        is_the_users = spec.name in self.given and not was_fetched
        if file and not (is_the_users or spec.file.is_relative_to(source.folder)):
            with suppress(BadRockspecError):
                own = {need.name for need in read_rockspec(file).dependencies}
                return [n for n in spec.dependencies if n.name in own or self._uses(source, n)]
        return [*spec.dependencies]

    def _uses(self, source: RockSource, need: Dependency) -> bool:
        found, catalogue = self.catalogue.traits(source), self.catalogue
        # Torch7's own rocks are used through their globals, too.
        if not catalogue.is_replaceable(need.name) and need.name in found.tables:
            return True
        if any(need.name in (*rock_names(m), catalogue.rock_with(m)) for m in found.mentioned):
            return True
        unexplained = [module for module in found.mentioned if not catalogue.is_known(module)]
        offer = next(self.offers(need.name, need.owner), None) if unexplained else None
        return bool(offer and any(_may_give(self._rockspec(offer), m) for m in unexplained))

    def _lacking(self, source: RockSource) -> Iterator[Dependency]:
        """The rocks for modules that it always requires, and that nothing it lists gives."""
        specs = [source.rockspec, *(chosen.rockspec for chosen in self._chosen.values())]
        given = {name for spec in specs for name in (spec.name, *map(top_of, spec.modules))}
        for module in self.catalogue.traits(source).required:
            names, guessed = {top_of(module), *rock_names(module)}, is_only_guessed(module)
            is_settled = self.catalogue.is_known if guessed else self.catalogue.rock_with
            if names.isdisjoint(given) and not is_settled(module):
                with suppress(ServerError):
                    if rock := self.find(module):
                        yield Dependency(rock, guessed=guessed)

    def _needs(self, rock: str, path: list[str]) -> bool:
        name = self.catalogue.recipes.get(rock)
        return rock in path or bool(name and {*path} & {*self.catalogue.book.in_order([name])})

    def _choose(self, name: str, demands: Demands) -> RockSource:
        """The first server that has a fit version decides: another may have a namesake."""

        def fits(version: str) -> bool:
            return all(need.accepts(version) for _, need in demands)

        if source := self.given.get(name):
            if not fits(source.rockspec.version):
                raise _conflict(name, demands, f"{source.origin} is {source.rockspec.version}")
            return source
        seen, passed_over = [], []
        for offer in self._offers_for(name, demands):
            seen.append(offer.version)
            if fits(offer.version):
                if not (why := self._unfit(self._rockspec(offer))):
                    return self._source(offer)
                passed_over.append(f"{offer.version} {why}")
        if not seen:
            raise self._not_found(*max(reversed(demands), key=lambda demand: bool(demand[1].owner)))
        offered = some(passed_over) if passed_over else f"the servers have {some(seen, 8)}"
        raise _conflict(name, demands, offered)

    def _offers_for(self, name: str, demands: Demands) -> Iterator[Offer]:
        if len(owners := {need.owner for _, need in demands} - {""}) > 1:
            raise _conflict(name, demands, "an install holds only one rock of a name")
        if all(need.guessed for _, need in demands):
            return self._offers_for_a_guess(name)
        return self.offers(name, "".join(owners))

    def _rockspec(self, offer: Offer) -> Rockspec:
        if offer not in self._rockspecs:
            spec = self.acquirer.rockspec_at(offer.place)
            if (spec.name, spec.version) != (offer.name, offer.version):
                raise RebuildError(
                    f"{offer.place} is not a valid rockspec: it is for {spec.name} {spec.version}",
                    "Correct it, in a copy if it is not yours.",
                )
            self._rockspecs[offer] = spec
        return self._rockspecs[offer]

    def _source(self, offer: Offer) -> RockSource:
        if offer not in self._sources:
            self._sources[offer] = self.acquirer.source_of(self._rockspec(offer), offer.place)
        return self._sources[offer]

    def _unfit(self, spec: Rockspec) -> str:
        lua, install = self.catalogue.lua_version, self.catalogue.install
        for need in (need for need in spec.dependencies if need.name == "lua"):
            if not need.accepts(lua):
                return f"needs {need}, and the install has {lua}"
        if spec.needs_luarocks_3 and install and install.has_luarocks_2:
            return "needs luarocks 3, and the install has 2"
        return ""

    @cached_property
    def _installed_needs(self) -> Demands:
        needs = self.catalogue.needs_of_rocks()
        return [(rock, need) for rock, need in needs if rock not in (*self.given, *self._demands)]

    def _not_found(self, by: str, need: Dependency) -> RebuildError:
        whose = "" if by == _USER else f", which {by} needs,"
        offered = (rock for server in self.servers for rock in server.part_of(need.owner).names)
        return RebuildError(
            f"there is no rock '{need.full_name}'{whose} on "
            f"{listed((server.place for server in self.servers), 'or')}",
            f"{did_you_mean(need.name, offered)}Give its git URL or its folder: rebuild add URL",
        )


def _may_give(spec: Rockspec, module: str) -> bool:
    """A build by commands names no modules, so there the rock's name has to do."""
    top = top_of(module)
    by_name = spec.name in rock_names(module) and (not spec.modules or top in known().modules)
    return by_name or top in map(top_of, spec.modules)


def _conflict(name: str, demands: Demands, offered: str) -> RebuildError:
    asked = [f"{by} {'ask' if by == _USER else 'asks'} for {need}" for by, need in demands]
    return RebuildError(
        f"no version of {name} will do: {listed(dict.fromkeys(asked))}, and {offered}",
        "Name versions that agree (NAME@VERSION), remove one of those rocks, or give "
        f"'rebuild add' another source for {name}.",
    )
