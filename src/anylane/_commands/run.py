"""`anylane run`: any operator on files. Its command line is derived from its declaration."""

import argparse
import inspect
import os
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import Error
from .._operators import registry
from .._operators.colour.conversion import convert_color
from .._operators.operator import Operator
from . import array_files, literals
from .failure import CommandFailed, printable, tell
from .parsing import Parser

_FILES = """\
IN is an image or a .npy file. OUT is an image, a .npy, .npz or .json file, or - to print JSON. For several INs, OUT is
a folder, or a name in which {name} stands for each one's own. Write pairs as 3,5 and matrices as "1,0,5;0,1,0"."""


def _add_option(parser: argparse.ArgumentParser, parameter: inspect.Parameter, is_array: bool) -> None:
    flag, required = "--" + parameter.name.replace("_", "-"), parameter.default is parameter.empty
    common: dict[str, Any] = {"dest": f"option {parameter.name}", "default": argparse.SUPPRESS, "required": required}
    common["help"] = None if required else f"default: {parameter.default}".replace("%", "%%")
    if parameter.annotation is bool:
        parser.add_argument(flag, action=argparse.BooleanOptionalAction, **common)
    else:
        parse = str if is_array or parameter.annotation is str else literals.parse
        parser.add_argument(flag, type=parse, metavar="FILE" if is_array else parameter.name.upper(), **common)


def _parser(operator: Operator, first: str | None) -> argparse.ArgumentParser:
    description = inspect.getdoc(operator._declaration) or ""
    parser = Parser(
        prog=f"anylane run {operator.__name__}",
        description=description.split(">>>")[0].replace("%", "%%"),
        epilog=_FILES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    if first:
        parser.add_argument("inputs", nargs="+", metavar="IN", help=f"for {first}")
    parser.add_argument("output", metavar="OUT")
    for name, parameter in operator._signature.parameters.items():
        if name != first:
            _add_option(parser, parameter, name in operator._array_names())
    parser.add_argument("--target", help="such as sse4 or opencl (default: the best CPU variant)")
    return parser


def _destinations(inputs: Sequence[str], output: str) -> list[str]:
    if os.path.isdir(output):
        paths = [os.path.join(output, os.path.basename(path)) for path in inputs]
    else:
        paths = [output.replace("{name}", os.path.splitext(os.path.basename(path))[0]) for path in inputs]
    sources = {os.path.realpath(path): index for index, path in enumerate(inputs)}
    written: dict[str, str] = {}
    for index, (source, path) in enumerate(zip(inputs, paths)):
        real = os.path.realpath(path)
        if path != "-" and real in written:
            raise CommandFailed(f"{written[real]} and {source} would both go to {path}: use a folder, or {{name}}")
        if path != "-" and sources.get(real, index) != index:
            raise CommandFailed(f"the result for {source} would overwrite {path}, which is another input")
        written[real] = source
    return paths


class _Job:
    def __init__(self, operator: Operator, options: dict[str, Any], target: str | None) -> None:
        self.operator, self.target, self.noted = operator, target, False
        self.options = dict(options)
        for name in set(options) & set(operator._array_names()):
            self.options[name] = literals.number(options[name])
            if self.options[name] is None:
                self.options[name] = array_files.read(options[name]).pixels

    def _accepted(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments, or if only that will do, with their colour images made grey."""

        def is_colour(value: Any) -> bool:
            return isinstance(value, np.ndarray) and value.shape[2:] in ((3,), (4,)) and value.dtype == np.uint8

        colours = [name for name in self.operator._array_names() if is_colour(arguments.get(name))]
        if status := self.operator.validate(**arguments, target=self.target):
            return arguments
        flat = {name: arguments[name][..., 0] for name in colours}
        if not (grey_status := self.operator.validate(**arguments | flat, target=self.target)):
            raise CommandFailed((grey_status if "one channel" in status.reason else status).reason)
        if not self.noted:
            tell(f"note: {self.operator.__name__} takes one channel, so colour was converted to grey")
        self.noted = True
        return arguments | {
            name: convert_color(arguments[name], "rgba"[: arguments[name].shape[2]], "gray", target=self.target)
            for name in colours
        }

    def run(self, first: str | None, sources: Sequence[str], destination: str) -> None:
        array_files.check_destination(destination)
        pictures = [array_files.read(path) for path in sources]
        arrays = [picture.pixels for picture in pictures]
        given = {} if first is None else {first: arrays if self.operator._takes_list(first) else arrays[0]}
        arguments = self._accepted(given | self.options)
        declaration = self.operator._declare(arguments)
        array_files.check_results(destination, declaration.outputs)
        results = self.operator(**arguments, target=self.target)
        array_files.write(destination, declaration._presented(results), pictures[0] if pictures else None)


def _run_many(job: _Job, first: str, inputs: Sequence[str], destinations: Sequence[str]) -> None:
    from tqdm import tqdm

    failures = 0
    with tqdm(total=len(inputs), unit="file", disable=None) as bar:
        for source, destination in zip(inputs, destinations):
            try:
                job.run(first, [source], destination)
            except (Error, MemoryError) as error:
                failures += 1
                reason = str(error) or "out of memory"
                with bar.external_write_mode():
                    tell(reason if source in reason else f"{source}: {reason}")
            bar.update()
    if failures:
        raise CommandFailed(f"{failures} of {len(inputs)} files failed")


def run(options: Any) -> None:
    if options.operator is None:
        names = ", ".join(map(printable, sorted({*registry.built_in(), *registry.installed()})))
        print(textwrap.fill(f"The operators are: {names}.", 100), "See 'anylane run OPERATOR --help'.", sep="\n")
        return
    operator = registry.find(options.operator)
    first = next(iter(operator._array_names()), None)
    parsed = _parser(operator, first).parse_intermixed_args(options.arguments)
    given = {key.split()[1]: value for key, value in vars(parsed).items() if key.startswith("option ")}
    job = _Job(operator, given, parsed.target)
    if first is None or operator._takes_list(first):
        job.run(first, getattr(parsed, "inputs", []), parsed.output)
        return
    destinations = _destinations(parsed.inputs, parsed.output)
    if len(destinations) == 1:
        job.run(first, parsed.inputs, destinations[0])
    else:
        _run_many(job, first, parsed.inputs, destinations)
