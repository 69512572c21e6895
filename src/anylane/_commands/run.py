"""`anylane run`: any operator on files. Its command line is derived from its declaration."""

import argparse
import inspect
import os
import textwrap
from collections.abc import Hashable, Sequence
from typing import Any, Literal, get_args, get_origin

from .._base.errors import Error
from .._core import registry
from .._core.operator import Operator
from . import array_files, literals
from .failure import CommandFailed, printable, reason, tell
from .file_job import FileJob
from .outputs import Outputs, add_image_options, file_identity
from .parsing import Parser, expand_wildcards
from .subjects import find_operator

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
        parser.add_argument(flag, metavar="FILE" if is_array else parameter.name.upper(), **common)


def _parser(operator: Operator, first: str | None) -> argparse.ArgumentParser:
    description = inspect.getdoc(operator.schema.declaration_type) or ""
    parser = Parser(
        prog=f"anylane run {operator.__name__}",
        description=description.split(">>>")[0].replace("%", "%%"),
        epilog=_FILES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    if first:
        parser.add_argument("inputs", nargs="+", metavar="IN", help=f"for {first}")
    parser.add_argument("output", metavar="OUT")
    for name, parameter in operator.schema.signature.parameters.items():
        if name != first:
            _add_option(parser, parameter, name in operator.schema.array_names)
    parser.add_argument("--target", help="such as sse4 or opencl (default: the best CPU variant)")
    add_image_options(parser)
    return parser


def _names_a_folder(output: str, input_count: int) -> bool:
    is_plain_name = output != "-" and "{name}" not in output and not os.path.splitext(output)[1]
    return os.path.isdir(output) or output.endswith(("/", os.sep)) or (input_count > 1 and is_plain_name)


def _choose_destinations(inputs: Sequence[str], output: str) -> list[str]:
    """Returns each input's output path, and makes the folders that OUT asks for."""
    is_folder = _names_a_folder(output, len(inputs))
    if is_folder:
        paths = [os.path.join(output, os.path.basename(path)) for path in inputs]
    else:
        paths = [output.replace("{name}", os.path.splitext(os.path.basename(path))[0]) for path in inputs]
    if output == "-":
        return paths
    sources = {file_identity(path): index for index, path in enumerate(inputs)}
    written: dict[Hashable, str] = {}
    for index, (source, path) in enumerate(zip(inputs, paths)):
        identity = file_identity(path)
        if identity in written:
            raise CommandFailed(f"{written[identity]} and {source} would both go to {path}: use a folder, or {{name}}")
        if sources.get(identity, index) != index:
            raise CommandFailed(f"the result for {source} would overwrite {path}, which is another input")
        written[identity] = source
    for folder in {os.path.dirname(path) for path in paths if is_folder or "{name}" in output} - {""}:
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            raise CommandFailed(f"cannot make the folder {folder}: {reason(error)}") from None
    return paths


def _option_files(operator: Operator, texts: dict[str, Any]) -> list[str]:
    arrays = operator.schema.array_names
    return [text for name, text in texts.items() if name in arrays or literals.names_a_file(str(text))]


def _is_kept_as_text(annotation: Any) -> bool:
    """Whether an option takes a flag or a word. A word may look like a number, as "444" does."""
    if get_origin(annotation) is Literal:
        return all(isinstance(choice, str) for choice in get_args(annotation))
    return annotation in (str, bool)


def _read_options(operator: Operator, texts: dict[str, Any], parser: argparse.ArgumentParser) -> dict[str, Any]:
    """Turns each option's text into its value. An array becomes a `Picture`."""
    options = dict(texts)
    for name, text in texts.items():
        if name in operator.schema.array_names:
            options[name] = array_files.read(text) if literals.number(text) is None else literals.number(text)
        elif not _is_kept_as_text(operator.schema.signature.parameters[name].annotation):
            try:
                options[name] = literals.parse(text)
            except argparse.ArgumentTypeError as error:
                parser.error(f"argument --{name.replace('_', '-')}: {error}")
    return options


def _run_many(job: FileJob, inputs: Sequence[str], destinations: Sequence[str]) -> None:
    from tqdm import tqdm

    failures = 0
    with tqdm(total=len(inputs), unit="file", disable=None) as bar:
        for source, destination in zip(inputs, destinations):
            try:
                job.run([source], destination)
            except (Error, MemoryError) as error:
                failures += 1
                cause = str(error) or "out of memory"
                with bar.external_write_mode():
                    tell(cause if source in cause else f"{source}: {cause}")
            bar.update()
    if failures:
        raise CommandFailed(f"{failures} of {len(inputs)} files failed")


def run(options: Any) -> None:
    if options.operator is None:
        names = ", ".join(map(printable, sorted({*registry.built_in(), *registry.installed()})))
        print(textwrap.fill(f"The operators are: {names}.", 100), "See 'anylane run OPERATOR --help'.", sep="\n")
        return
    operator = find_operator(options.operator)
    first = next(iter(operator.schema.array_names), None)
    parser = _parser(operator, first)
    parsed = parser.parse_intermixed_args(options.arguments)
    given = {key.split()[1]: value for key, value in vars(parsed).items() if key.startswith("option ")}
    inputs = expand_wildcards(getattr(parsed, "inputs", []))
    outputs = Outputs(parsed.overwrite, inputs, parsed.keep_location)
    outputs.add_inputs(_option_files(operator, given))
    job = FileJob(operator, _read_options(operator, given, parser) | {"target": parsed.target}, outputs)
    if first is None or operator.schema.takes_list(first):
        job.run(inputs, parsed.output)
        return
    destinations = _choose_destinations(inputs, parsed.output)
    if len(inputs) > 1:
        _run_many(job, inputs, destinations)
    else:
        outputs.allow_update(parsed.output, inputs[0])
        job.run(inputs, destinations[0])
