"""The import hook."""

import importlib
import os
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from .._hardware.numpy_guard import steer_openblas
from .library import Library


class _StandInLoader:
    def __init__(self, library: Library) -> None:
        self._library = library

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        self._library.fill(module)


class _RealSubmoduleLoader(_StandInLoader):
    """Loads the real library first, which may itself make the submodule that is wanted."""

    def exec_module(self, module: ModuleType) -> None:
        del sys.modules[module.__name__]
        self._library.load()
        importlib.import_module(module.__name__)


class StandInFinder:
    def __init__(self, libraries: Sequence[Library]) -> None:
        self.stands_in_for = {library.name: library for library in libraries}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == "numpy":
            steer_openblas()
        library = self.stands_in_for.get(name.partition(".")[0])
        if library is None or library.loading_thread == threading.get_ident():
            return None
        if name in library.module_names:
            return _stand_in_spec(library, name)
        if problem := library.why_no_fallback():
            raise ModuleNotFoundError(f"anylane does not serve {name}, and {problem}", name=name)
        if library.is_loaded or not PathFinder.find_spec(name, path):
            return None
        return ModuleSpec(name, _RealSubmoduleLoader(library))  # type: ignore[arg-type]


def _stand_in_spec(library: Library, name: str) -> ModuleSpec:
    """A stand-in has the real package's place, if that is installed, since programs look for its data files there."""
    spec = ModuleSpec(name, _StandInLoader(library), origin=__file__, is_package=True)  # type: ignore[arg-type]
    spec.has_location = True
    if (real := library.real_spec()) and real.origin and real.submodule_search_locations:
        folder = os.path.join(os.path.dirname(real.origin), *name.split(".")[1:])
        spec.origin, spec.submodule_search_locations = os.path.join(folder, "__init__.py"), [folder]
    return spec
