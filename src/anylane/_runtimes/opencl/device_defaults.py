"""The defaults for each family of devices, from kernels/defaults.json."""

import functools
import json
from importlib import resources
from typing import NamedTuple


class Family(NamedTuple):
    name: str
    known_by: list[str]  # words in the vendor's or the device's name
    measured_on: str | None  # or None, if the figures only follow the vendor's guides
    lanes: int  # multiply-adds that a compute unit starts in a cycle
    latency: int  # of memory, in cycles
    group: list[int]  # for kernels that work with any
    wide_from: int  # elements, from which the kernels with wide loads are worth compiling
    tiles: list[list[int]]  # for matrix products, as `Tile` in _operators/linalg/_microkernel_opencl.py


@functools.cache
def families() -> dict[str, Family]:
    data = json.loads(resources.files("anylane.kernels").joinpath("defaults.json").read_text("utf-8"))
    return {name: Family(name, **fields) for name, fields in data.items()}


def family_of(kind: str, name: str) -> Family:
    if kind == "CPU":
        return families()["cpu"]
    known = (each for each in families().values() if any(word in name.lower() for word in each.known_by))
    return next(known, families()["other"])
