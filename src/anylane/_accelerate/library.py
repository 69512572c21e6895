"""A native library that anylane stands in for: the modules that take its name, and the loading of the real one."""

import importlib
import sys
import threading
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .tally import Tally


class Library:
    """A subclass names the package, and fills its stand-in modules."""

    name: str
    submodules: tuple[str, ...]  # which have stand-ins too, with parents first

    def __init__(self, tally: Tally) -> None:
        self.tally, self._lock = tally, threading.RLock()
        self.module_names = self.name, *(f"{self.name}.{each}" for each in self.submodules)
        self.loading_thread: int | None = None  # whose imports of the library get the real one
        self._real_modules: dict[str, ModuleType] = {}
        self._originals: dict[str, dict[str, Any]] = {}  # each real module's attributes, before any were replaced

    def attributes(self, module: str) -> dict[str, Any]:
        """Returns what a stand-in module holds."""
        raise NotImplementedError

    def adopt(self) -> None:
        """Is called once the real library has loaded, before its attributes are replaced."""

    def missing_attribute(self, module: str, name: str) -> Any:
        """Returns what a program gets for a name that a stand-in lacks."""
        path = f"{module}.{name}"
        if problem := self.why_no_fallback():
            raise AttributeError(f"anylane does not serve {path}, and {problem}", name=name)
        value = self.real(module, name)
        if isinstance(value, type):  # It is not wrapped, so that isinstance works.
            return self.tally.forward(path, "anylane has no such class", lambda: value)
        if callable(value):
            value = self.forwarder(module, name)
        setattr(sys.modules[module], name, value)
        return value

    def forwarder(self, module: str, name: str) -> Callable[..., Any]:
        """Returns a function that calls the real one, and loads the library only then."""

        def forward(*args: Any, **named: Any) -> Any:
            if problem := self.why_no_fallback():
                raise self.unavailable(f"anylane does not serve {module}.{name}, and {problem}")
            function = self.real(module, name)
            return self.tally.forward(f"{module}.{name}", "anylane has no such function", function, *args, **named)

        forward.__module__, forward.__name__, forward.__qualname__ = module, name, name
        return forward

    def unavailable(self, message: str) -> Exception:
        """Returns the library's own kind of error."""
        raise NotImplementedError

    def real_spec(self) -> ModuleSpec | None:
        """Returns where the real library is, without importing it."""
        if self._real_modules:
            return self._real_modules[self.name].__spec__
        finders = (each for each in sys.meta_path if not hasattr(each, "stands_in_for"))
        specs = (finder.find_spec(self.name, None) for finder in finders if hasattr(finder, "find_spec"))
        return next((spec for spec in specs if spec and spec.origin), None)

    def why_no_fallback(self) -> str | None:
        if not self.tally.allows_fallback:
            return "the fallback is off"
        return None if self._real_modules or self.real_spec() else f"the real {self.name} is not installed"

    @property
    def is_loaded(self) -> bool:
        return bool(self._real_modules)

    def real(self, module: str, name: str) -> Any:
        """Returns an attribute of the real library, which is loaded now if it has to be."""
        self.load()
        if name in (originals := self._originals.get(module, {})):
            return originals[name]
        if module not in self._real_modules:
            raise AttributeError(f"module {module!r} has no attribute {name!r}", name=name)
        return getattr(self._real_modules[module], name)

    def load(self) -> None:
        """Imports the real library under its own name, which it needs. The stand-ins step aside meanwhile."""
        if self._originals:
            return
        with self._lock:
            if self._originals:
                return
            stand_ins = self._take_modules()
            self.loading_thread = threading.get_ident()
            try:
                importlib.import_module(self.name)
            finally:
                self.loading_thread = None
                real_modules = self._take_modules()
                sys.modules.update(stand_ins)
            self._replace_attributes(real_modules)

    def replace_if_imported(self) -> None:
        """Takes over from a real library that the program has imported already."""
        if sys.modules.get(self.name) is not None:
            self._replace_attributes(self._take_modules())

    def _take_modules(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in self.module_names if name in sys.modules}

    def _replace_attributes(self, real_modules: dict[str, ModuleType]) -> None:
        """Whoever holds one of the real modules gets anylane's functions from it too."""
        self._real_modules = real_modules
        self._originals = {name: dict(vars(module)) for name, module in real_modules.items()}
        self.adopt()
        importlib.import_module(self.name)
        for name, module in real_modules.items():
            if ".capi" not in name:  # ONNX Runtime's own code reads its native classes from there.
                served = {key: value for key, value in self.attributes(name).items() if callable(value)}
                vars(module).update({key: value for key, value in served.items() if key in vars(module)})

    def fill(self, module: ModuleType) -> None:
        """Makes an empty module a stand-in."""
        name = module.__name__

        def missing_attribute(attribute: str) -> Any:
            if attribute == "__all__":
                return self._all_names(module)
            if attribute.startswith("__") and attribute.endswith("__"):
                raise AttributeError(f"module {name!r} has no attribute {attribute!r}", name=attribute)
            return self.missing_attribute(name, attribute)

        attributes = self.attributes(name)
        vars(module).update(attributes, __getattr__=missing_attribute)
        for child in self.module_names:
            if child.rpartition(".")[0] == name:
                importlib.import_module(child)

    def _all_names(self, module: ModuleType) -> list[str]:
        """Returns what `import *` takes from a stand-in. With a fallback, that is all that the real module has."""
        names = list(vars(module))
        if self.why_no_fallback():
            names += self.known_names(module.__name__)
        else:
            self.load()
            real = self._originals.get(module.__name__, {})
            names += real
            vars(module).update({k: v for k, v in real.items() if isinstance(v, type) and k not in vars(module)})
        return [name for name in dict.fromkeys(names) if not name.startswith("_")]

    def known_names(self, module: str) -> list[str]:
        """Returns the names that a stand-in answers to without the real library, besides its attributes."""
        return []
