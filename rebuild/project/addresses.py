"""Finds a module's rock among the addresses that a project's own instructions give."""

from collections.abc import Sequence

from rebuild.errors import RebuildError
from rebuild.project.readme import Address
from rebuild.resolve.rock_choice import Resolver
from rebuild.rocks.acquire import RockSource
from rebuild.rocks.knowledge import rock_names, top_of
from rebuild.rocks.rockspec import Rockspec

_MOST_ADDRESSES = 20


class AddressBook:
    """An address is only read here. A rock is built from it only if it gives a required module.

    `taken` has those that gave one, by the name of their rock.
    """

    def __init__(self, addresses: Sequence[Address], resolver: Resolver) -> None:
        self._addresses, self._resolver = list(dict.fromkeys(addresses)), resolver
        self._rockspecs: dict[Address, Rockspec] = {}
        self._clones: dict[Address, RockSource] = {}
        self._errors: dict[Address, RebuildError] = {}
        self.taken: dict[str, Address] = {}

    def rock_for(self, module: str) -> str | None:
        """If an address with the module's name cannot be read, that is the error."""
        named = [address for address in self._addresses if _resembles(address.name, module)]
        others = [address for address in self._addresses if address.is_made]
        for address in [*dict.fromkeys(named + others)][:_MOST_ADDRESSES]:
            if (spec := self._rockspec(address)) and self._gives(spec, module):
                return self._take(address, spec)
        for address in named:
            if address.is_made and (error := self._errors.get(address)):
                raise RebuildError(
                    f"{address.file} names {address.place}, but {error.message}", error.hint
                )
        return None

    def _gives(self, spec: Rockspec, module: str) -> bool:
        """It never replaces a rock that is at hand. A build by commands names no modules."""
        resolver = self._resolver
        if resolver.catalogue.version(spec.name) or resolver.chosen_rockspec(spec.name):
            return False
        if spec.name in rock_names(module) or top_of(module) in map(top_of, spec.modules):
            return True
        return not spec.modules and _resembles(spec.name, module)

    def _rockspec(self, address: Address) -> Rockspec | None:
        acquirer = self._resolver.acquirer
        if address not in self._rockspecs and address not in self._errors:
            try:
                if address.place.endswith((".rockspec", ".src.rock")):
                    self._rockspecs[address] = acquirer.rockspec_at(address.place)
                else:
                    self._clones[address] = acquirer.from_place(address.place)
                    self._rockspecs[address] = self._clones[address].rockspec
            except RebuildError as error:
                self._errors[address] = error
        return self._rockspecs.get(address)

    def _take(self, address: Address, spec: Rockspec) -> str:
        source = self._clones.get(address) or self._resolver.acquirer.source_of(spec, address.place)
        self._resolver.given[spec.name], self.taken[spec.name] = source, address
        return spec.name


def _resembles(name: str, module: str) -> bool:
    """People write `torch-hdf5`, `hdf5.torch` and `stnbhwd` for `hdf5` and `stn`."""
    top = top_of(module).lower().removeprefix("lib")
    return name in rock_names(module) or (len(top) > 2 and top in name)
