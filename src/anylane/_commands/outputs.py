"""The one way in which commands write files. It decides what may be replaced, and who may read the result."""

import argparse
import contextlib
import os
import sys
from collections.abc import Hashable, Iterable, Iterator
from typing import IO

from .._base.files import replacing
from .failure import CommandFailed, printable, reason


def add_overwrite_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace existing files without asking")


def add_image_options(parser: argparse.ArgumentParser) -> None:
    add_overwrite_option(parser)
    parser.add_argument("--keep-location", action="store_true", help="copy the GPS position to the output")


def file_identity(path: str) -> Hashable:
    """Returns a value that is equal for all names of one file, whether through links or in another letter case."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        status = None
    return (status.st_dev, status.st_ino) if status and status.st_ino else os.path.normcase(os.path.realpath(path))


class Outputs:
    """The files that one command writes.

    An existing file is replaced only with `overwrite`, or after a yes at a terminal. None of `inputs` is ever replaced,
    except by the result that was made from it. A photo's GPS position goes along only with `keep_location`.
    """

    def __init__(self, overwrite: bool, inputs: Iterable[str] = (), keep_location: bool = False) -> None:
        self._overwrite, self.keep_location = overwrite, keep_location
        self._inputs = set(map(file_identity, inputs))
        self._approved: set[Hashable] = set()

    def add_inputs(self, paths: Iterable[str]) -> None:
        self._inputs.update(map(file_identity, paths))

    def allow_update(self, path: str, source: str) -> None:
        """Lets `path` be replaced without a question if the user also named that file as its `source`."""
        if file_identity(path) == file_identity(source):
            self._approved.add(file_identity(path))

    def claim(self, path: str, source: str | None = None) -> None:
        """Raises unless `path` may be written, from the input `source` if there is one.

        Commands call this before their work too, so that a mistake costs no time.
        """
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise CommandFailed(f"cannot write {path}: its folder does not exist")
        if not os.path.exists(path):
            return
        if not (os.path.isfile(path) and os.access(path, os.W_OK)):
            raise CommandFailed(f"cannot write {path}: it exists, and is not a writable file")
        identity = file_identity(path)
        is_own_source = source is not None and identity == file_identity(source)
        if is_own_source and os.path.splitext(path)[1].lower() != os.path.splitext(str(source))[1].lower():
            raise CommandFailed(f"cannot write {path}: it is a link to the input {source}, which has another format")
        if not is_own_source and identity in self._inputs:
            raise CommandFailed(f"cannot write {path}: it is one of the inputs")
        if not (self._overwrite or identity in self._approved or _user_agrees_to_replace(path)):
            raise CommandFailed(f"{path} exists: give --overwrite to replace it")
        self._approved.add(identity)

    @contextlib.contextmanager
    def open(self, path: str, source: str | None = None) -> Iterator[IO[bytes]]:
        """Opens a file that appears whole or not at all. As with cp, a new one is no more public than its source."""
        self.claim(path, source)
        try:
            mode = (os.stat(source).st_mode | 0o600) & 0o666 if source else 0o666
            with replacing(path, mode) as file:
                yield file
        except OSError as error:
            raise CommandFailed(f"cannot write {path}: {reason(error)}") from None


def _user_agrees_to_replace(path: str) -> bool:
    if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)):
        return False
    print(f"anylane: {printable(path)} exists. Replace it? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
