"""`anylane`: parses the command line, and turns every expected failure into one line."""

import argparse
import importlib
import math
import re
import sys
from collections.abc import Sequence
from typing import Any

from .. import __version__
from .._hardware.numpy_guard import require_usable_numpy
from .failure import run_command
from .outputs import add_image_options, add_overwrite_option
from .parsing import Parser, split_program

_HANDLERS = {
    "remap": ("transform", "remap_file"),
    "resize": ("transform", "resize_file"),
    "run": ("run", "run"),
    "infer": ("infer", "infer"),
    "demo": ("demo", "demo"),
    "debug": ("replay", "debug"),
    "precompile": ("precompile", "precompile"),
    "tune": ("tune", "tune"),
    "cache": ("cache", "cache"),
    "matrix": ("matrix", "matrix"),
    "accelerate": ("accelerate", "accelerate"),
}
_WITHOUT_NUMPY = ("cache", "matrix", "accelerate")
_PROGRAM_USAGE = "%(prog)s [options] SCRIPT [ARGS...]\n       %(prog)s [options] -m MODULE [ARGS...]"


def number(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError
    return value


def _positive(text: str) -> float:
    if not re.fullmatch(r"[\d.eE+-]+", text) or not 0 < (value := number(text)) <= 2**28:
        raise argparse.ArgumentTypeError(f"expected a positive number up to 2**28, got {text!r}")
    return value


def _count(text: str, what: str = "whole number") -> int:
    if not re.fullmatch(r"\d{1,9}", text) or not int(text):
        raise argparse.ArgumentTypeError(f"expected a positive {what}, got {text!r}")
    return int(text)


def _side(text: str) -> int:
    return _count(text, "number of pixels")


def _size(text: str) -> tuple[int, int]:
    sides = re.split("[xX×]", text)
    if len(sides) != 2:
        raise argparse.ArgumentTypeError(f"expected WIDTHxHEIGHT, such as 1280x720, got {text!r}")
    return _side(sides[0]), _side(sides[1])


def _file_command(commands: Any, name: str, summary: str, interpolations: str, border: str) -> Any:
    parser = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
    parser.add_argument("input", metavar="IN", help="an image file")
    parser.add_argument("output", metavar="OUT", help="its extension chooses the format")
    parser.add_argument("--interpolation", metavar="NAME", help=interpolations)
    borders = f"constant, replicate, reflect, reflect101 or wrap (default: {border})"
    parser.add_argument("--border", default=border, metavar="NAME", help=borders)
    constant = "the constant border: one value, or one per channel (default: 0)"
    parser.add_argument("--border-value", type=number, nargs="+", default=[0], metavar="V", help=constant)
    parser.add_argument("--target", help="such as sse4 or opencl (default: the best CPU variant)")
    add_image_options(parser)
    return parser


def _infer_command(commands: Any) -> None:
    infer = commands.add_parser("infer", help="run an ONNX model", description="Run an ONNX model.")
    infer.add_argument("model", metavar="MODEL.onnx")
    inputs = "images or .npy files: one for each run, or if the model has several inputs, FILE or NAME=FILE for each"
    infer.add_argument("inputs", nargs="+", metavar="INPUT", help=inputs)
    infer.add_argument("--top", type=_count, default=5, metavar="K", help="how many classes to show (default: 5)")
    infer.add_argument("--labels", metavar="FILE", help="class names: one on each line, or JSON such as a config.json")
    infer.add_argument("--output", metavar="FILE", help="write the outputs to a .npz, .npy or .json file")
    infer.add_argument("--profile", action="store_true", help="show the time of each layer")
    infer.add_argument("--target", help="such as sse4 or opencl (default: the best CPU variant)")
    add_overwrite_option(infer)
    images = infer.add_argument_group("images", "Each is scaled to cover the model's input, and its middle is used.")
    images.add_argument("--size", type=_size, metavar="WIDTHxHEIGHT", help="if the model does not fix it")
    zoom = "enlarge by this much more before cutting (default: 1)"
    images.add_argument("--zoom", type=_positive, default=1.0, metavar="FACTOR", help=zoom)
    for flag, meaning in (("--mean", "taken from values of 0 to 1"), ("--std", "what they are then divided by")):
        images.add_argument(flag, type=number, nargs="+", metavar="V", help=f"{meaning} (default for RGB: ImageNet's)")
    images.add_argument("--bgr", action="store_true", help="the model takes blue first")


def _deploying_commands(commands: Any) -> None:
    summary = "compile kernels for every variant, into a bundle"
    precompile = commands.add_parser("precompile", help=summary, description=f"{summary.capitalize()}.")
    subjects = "an operator, 'all', MODEL.onnx, a package or module, FILE.py, or MODULE:NAME for a graph or a function"
    precompile.add_argument("subjects", nargs="*", metavar="WHAT", help=subjects)
    program = "also run a program as 'anylane accelerate' does, and take its kernels: SCRIPT or -m MODULE, and ARGS"
    precompile.add_argument(
        "--accelerate", nargs=argparse.REMAINDER, metavar="PROGRAM", help=f"{program}. It comes last"
    )
    precompile.add_argument("-o", "--output", default="anylane.bundle", metavar="FILE", help="default: %(default)s")
    systems = "may be given twice (default: this one)"
    precompile.add_argument("--system", action="append", choices=["linux", "windows"], help=systems)
    inputs = "a model's input, as in ids=1x128 or ids=ids.npy; repeat it for other shapes"
    precompile.add_argument("--input", action="append", metavar="NAME=SHAPE", help=inputs)
    exact = "only the sizes that are given, or an operator's examples: a smaller bundle, sooner"
    precompile.add_argument("--exact", action="store_true", help=exact)
    precompile.add_argument("--jobs", type=_count, metavar="N", help="processes (default: one for each core)")
    add_overwrite_option(precompile)

    summary = "find the quickest settings of OpenCL kernels, and save them"
    tune = commands.add_parser("tune", help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    subjects = "an operator, MODEL.onnx, FILE.py, or MODULE:NAME for a graph or a function"
    tune.add_argument("subjects", nargs="+", metavar="WHAT", help=subjects)
    inputs = "a model's input or an operator's argument, as in x=1x3x224x224, src=1080x1920:uint8 or size=5"
    tune.add_argument("--input", action="append", metavar="NAME=VALUE", help=inputs)
    tune.add_argument("--thorough", action="store_true", help="try every candidate, not only the likeliest")
    tune.add_argument("--target", default="opencl", help="opencl or opencl:N (default: %(default)s)")
    tune.add_argument("-o", "--output", metavar="FILE", help="default: ANYLANE_TUNING, or a file in your data folder")

    summary = "show or clear the cache of compiled kernels"
    cache = commands.add_parser("cache", help=summary, description=f"{summary.capitalize()}.")
    cache.add_argument("action", nargs="?", choices=["show", "clear"], default="show")


def _accelerate_command(commands: Any) -> None:
    summary = "run a Python program with anylane in place of cv2 and onnxruntime"
    description = f"{summary[0].upper()}{summary[1:]}. What anylane cannot serve goes to the real library."
    accelerate = commands.add_parser("accelerate", help=summary, usage=_PROGRAM_USAGE, description=description)
    never = "never import the real libraries: what anylane cannot serve raises an error"
    accelerate.add_argument("--no-fallback", action="store_true", help=never)
    report = "at the end, print what was served and what was forwarded, and why"
    accelerate.add_argument("--report", action="store_true", help=report)


def _matrix_command(commands: Any) -> None:
    summary = "run a Python program on emulated CPUs"
    description = f"{summary[0].upper()}{summary[1:]}, under qemu-user. Exits with 1 if it fails on any."
    matrix = commands.add_parser("matrix", help=summary, usage=_PROGRAM_USAGE, description=description)
    machines = (
        "a comma-separated list of bonnell, core2, silvermont, goldmont, sandybridge, haswell, haswell-no-fma, all, "
        "or files from diagnose-cpu --json (default: bonnell,goldmont,haswell)"
    )
    matrix.add_argument("--machines", action="append", metavar="LIST", help=machines)
    limit = "fail a machine on which the program runs for longer"
    matrix.add_argument("--timeout", type=_positive, default=math.inf, metavar="SECONDS", help=limit)
    matrix.add_argument("--json", action="store_true", help="print JSON instead of text")
    matrix.add_argument("--verbose", action="store_true", help="show the program's output even where it passes")


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="anylane", description="Image operators and neural networks, on any CPU and on OpenCL.")
    parser.add_argument("--version", action="version", version=f"anylane {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    _accelerate_command(commands)
    summary = "undistort an image, or sample it where maps say"
    remap = _file_command(commands, "remap", summary, "nearest, bilinear (default) or bicubic", "constant")
    where = remap.add_mutually_exclusive_group(required=True)
    maps = "source x and y for each output pixel: two .npy files of (H, W), or one of (H, W, 2)"
    where.add_argument("--maps", nargs="+", metavar="FILE", help=maps)
    lens = "the distortion to undo, in OpenCV's order: k1 [k2 [p1 [p2 [k3 ...]]]]"
    where.add_argument("--lens", type=number, nargs="+", metavar="K", help=lens)
    focal = "with --lens: the focal length in pixels, or fx and fy (default: the longer side)"
    remap.add_argument("--focal", type=_positive, nargs="+", metavar="F", help=focal)
    center = "with --lens: the principal point (default: the middle)"
    remap.add_argument("--center", type=number, nargs=2, metavar=("X", "Y"), help=center)

    interpolations = "nearest, bilinear, bicubic, lanczos or area (default: area to shrink, bilinear to enlarge)"
    resize = _file_command(commands, "resize", "scale an image", interpolations, "replicate")
    size = resize.add_mutually_exclusive_group(required=True)
    size.add_argument("--size", type=_size, metavar="WIDTHxHEIGHT")
    size.add_argument("--width", type=_side, help="keeps the proportions")
    size.add_argument("--height", type=_side, help="keeps the proportions")
    size.add_argument("--scale", type=_positive, metavar="FACTOR")
    resize.add_argument(
        "--sampling", default="center", metavar="NAME", help="center (default), top_left or align_corners"
    )

    summary = "run any operator on files"
    run = commands.add_parser("run", help=summary, description=f"{summary.capitalize()}.")
    run.add_argument("operator", nargs="?", metavar="OPERATOR", help="without one, they are listed")
    run.add_argument(
        "arguments", nargs=argparse.REMAINDER, metavar="IN... OUT", help="see 'anylane run OPERATOR --help'"
    )

    _infer_command(commands)
    _deploying_commands(commands)
    _matrix_command(commands)

    summary = "undistort a picture on every usable target, and compare them"
    demo = commands.add_parser("demo", help=summary, description=f"{summary.capitalize()}.")
    demo.add_argument("photo", nargs="?", metavar="PHOTO", help="by default, a chart is drawn")
    demo.add_argument("--output", metavar="FILE", help="default: anylane-demo.png, or the next free name")
    add_image_options(demo)

    summary = "run a recorded node again, and look for its fault"
    debug = commands.add_parser("debug", help=summary, description=f"{summary.capitalize()}.")
    debug.add_argument("recording", metavar="RECORDING", help="a file from Debugger.save")
    debug.add_argument("--target", help="where to run it (default: the best CPU variant)")
    debug.add_argument("--against", metavar="TARGET", help="also run it here, and compare")
    debug.add_argument(
        "--trust", action="store_true", help="run the OpenCL source in the recording, which is native code"
    )
    add_overwrite_option(debug)
    tool = debug.add_mutually_exclusive_group()
    tool.add_argument("--report", metavar="FILE", help="write an HTML report")
    tool.add_argument("--check-bounds", action="store_true", help="run its CPU kernel with every access checked")
    tool.add_argument("--pdb", action="store_true", help="run its CPU kernel as Python, under pdb")
    tool.add_argument("--oclgrind", action="store_true", help="run its OpenCL kernel under Oclgrind")
    tool.add_argument("--work-item", type=int, nargs="+", metavar="ID", help="step through one OpenCL work-item")
    return parser


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    command = argv[0] if argv else None
    if command == "precompile":
        end = argv.index("--accelerate") if "--accelerate" in argv else len(argv)
        own, program, needs_program = list(argv[1:end]), list(argv[end + 1 :]), end < len(argv)
    elif command in ("matrix", "accelerate"):
        (own, program), needs_program = split_program(argv[1:], options_with_values=("--machines", "--timeout")), True
    else:
        return parser.parse_args(argv)
    options = parser.parse_args([command, *own], argparse.Namespace(program=program))
    if needs_program and program in ([], ["-m"]):
        Parser(prog=f"anylane {command}").error("expected a script, or -m and a module")
    if not program and not options.subjects:
        Parser(prog=f"anylane {command}").error("the following arguments are required: WHAT")
    return options


def main(argv: Sequence[str] | None = None) -> int:
    def command() -> int:
        options = _parse(sys.argv[1:] if argv is None else argv)
        if options.command not in _WITHOUT_NUMPY:
            require_usable_numpy()
        module, function = _HANDLERS[options.command]
        return getattr(importlib.import_module(f".{module}", __package__), function)(options) or 0

    return run_command(command, failure_status=1)
