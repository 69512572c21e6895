"""Bundles: kernels that were compiled beforehand, for every variant. Imports neither NumPy nor numba.

Version 1 is a zip file. Each member SYSTEM/VARIANT/KERNEL-FINGERPRINT is an object file. The member `bundle.json` has
`version`, `anylane` (the release that built it), `entries` (for each member, the SHA-256 of its name, a zero byte and
its content) and `sources` (a digest of each module that went into a kernel).
"""

import functools
import io
import json
import logging
import os
import warnings
import zipfile
from collections.abc import Iterable, Mapping
from typing import IO, Any

from .. import __version__
from .._base import locks
from .._base.errors import ValidationError
from . import cache

VERSION = 1
MAX_BUNDLE_BYTES, MAX_MEMBER_BYTES = 1 << 28, 1 << 24  # bytes

_MANIFEST = "bundle.json"
_log = logging.getLogger("anylane")
_added: dict[str, "Bundle"] = {}


class Unreadable(Exception):
    """A file is no usable bundle. The message continues "cannot use the bundle X: "."""


def _key_of(entry: str) -> str:
    """Returns an entry's cache key. Kernels of different names share one entry if their code is identical."""
    return entry.rpartition("-")[2]


class Bundle:
    """A bundle held in memory, so its file may be inside a zipped package, or be replaced."""

    def __init__(self, source: Any) -> None:
        self.label, self._reported = str(source), set[str]()
        try:
            if isinstance(source, str | os.PathLike) and not os.path.isfile(source):  # a pipe would never end
                raise Unreadable("there is no such file")
            with open(source, "rb") if isinstance(source, str | os.PathLike) else source.open("rb") as file:
                data = file.read(MAX_BUNDLE_BYTES + 1)
        except (OSError, KeyError) as error:
            raise Unreadable(getattr(error, "strerror", None) or str(error)) from None
        if len(data) > MAX_BUNDLE_BYTES:
            raise Unreadable("it is over 256 MiB")
        try:
            self._archive = zipfile.ZipFile(io.BytesIO(data))
            manifest = json.loads(self._member(_MANIFEST))
            version = manifest["version"]
            if version == VERSION:
                self.release = str(manifest["anylane"])
                self.entries: dict[str, str] = dict(manifest["entries"].items())
                self._sources: dict[str, str] = dict(manifest["sources"].items())
                self.entries_by_key = {_key_of(entry): entry for entry in self.entries}
                self.platforms = {(system, variant) for system, variant, _ in (e.split("/") for e in self.entries)}
        except Exception as error:  # a damaged archive can raise nearly anything
            raise Unreadable(f"it is damaged, or not a bundle ({error})") from None
        if version != VERSION:
            raise Unreadable(f"it has version {version!r}, and this anylane reads {VERSION}: upgrade anylane")

    def _member(self, name: str) -> bytes:
        with self._archive.open(name) as file:
            content = file.read(MAX_MEMBER_BYTES + 1)
        if len(content) > MAX_MEMBER_BYTES:
            raise ValueError(f"{name} is over 16 MiB")
        return content

    def code(self, entry: str) -> bytes | None:
        """Returns an entry's object file, or None if it is damaged.

        Its symbol has its key, so no other can stand in.
        """
        try:
            code = self._member(entry)
        except Exception:
            return None
        is_whole = cache.checksum(entry, code).hex() == self.entries[entry]
        return code if is_whole and f"anylane_{_key_of(entry)}\0".encode() in code else None

    def find(self, entry: str, sources: Mapping[str, str]) -> bytes | None:
        if stored := self.entries_by_key.get(_key_of(entry)):
            if not (code := self.code(stored)):
                self._report("damaged", f"{stored} is damaged")
            return code
        kernel = entry.rpartition("-")[0] + "-"
        changed = [module for module, digest in sources.items() if self._sources.get(module, digest) != digest]
        if changed and any(other.startswith(kernel) for other in self.entries):
            self._report("stale", f"{kernel[:-1]} is stale: {changed[0]} has changed since anylane {self.release}")
        return None

    def _report(self, kind: str, problem: str) -> None:
        """Logs a problem, and warns of the first of each kind."""
        _log.info("in the bundle %s, %s", self.label, problem)
        if kind not in self._reported:
            self._reported.add(kind)
            message = f"in the bundle {self.label}, {problem}. It is compiled afresh; run anylane precompile again"
            warnings.warn(message, RuntimeWarning, stacklevel=2)


def write(file: IO[bytes], entries: Mapping[str, bytes], sources: Mapping[str, str]) -> None:
    checksums = {entry: cache.checksum(entry, code).hex() for entry, code in entries.items()}
    manifest = {"version": VERSION, "anylane": __version__, "entries": checksums, "sources": dict(sources)}
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in [(_MANIFEST, json.dumps(manifest, sort_keys=True).encode()), *sorted(entries.items())]:
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def _open_or_warn(source: Any) -> Bundle | None:
    try:
        bundle = Bundle(source)
    except Unreadable as problem:
        warnings.warn(f"anylane cannot use the bundle {source}: {problem}", RuntimeWarning, stacklevel=3)
        return None
    _log.debug("opened the bundle %s, of %d kernels", source, len(bundle.entries))
    return bundle


def load_bundle(path: Any) -> bool:
    """Takes kernels from a file that `anylane precompile` made, instead of compiling. It is code: trust it as such.

    `path` may come from `importlib.resources.files`. A bundle that cannot be read gives a warning, and False.
    """
    if not isinstance(path, str | os.PathLike) and not hasattr(path, "open"):
        raise ValidationError(f"load_bundle: path: expected a path, got {type(path).__name__}")
    with locks.setup:
        if bundle := _open_or_warn(path):
            _added[bundle.label] = bundle
    return bundle is not None


def named_by_environment() -> list[str]:
    return [path for path in os.environ.get("ANYLANE_BUNDLES", "").split(os.pathsep) if path]


@functools.cache
def _from_environment(*paths: str) -> list[Bundle]:
    return [bundle for path in paths if (bundle := _open_or_warn(path))]


def loaded() -> Iterable[Bundle]:
    with locks.setup:
        return [*_added.values(), *_from_environment(*named_by_environment())]


def find(entry: str, sources: Mapping[str, str]) -> bytes | None:
    """Returns a kernel's object file from any loaded bundle.

    `sources` has the digest of each module that it is made from.
    """
    bundles = loaded()
    fresh = [bundle for bundle in bundles if _key_of(entry) in bundle.entries_by_key]
    return next((code for bundle in fresh or bundles if (code := bundle.find(entry, sources))), None)
