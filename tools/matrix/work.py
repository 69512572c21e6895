"""Made once for all rows: the wheel, the inputs, the bundle, and the results to expect."""

import functools
import hashlib
import pickle
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import skimage

import anylane as al
from anylane._core.declaration import ExtraExample
from anylane._core.registry import built_in
from support import networks

from .places import HERE, ROOT, Places, run

_LARGEST = 20_000  # elements in a call: Oclgrind is slow
_SWEPT = ("quantized_conv", "quantized_gemm")
_MODEL_TOLERANCE = 1e-4  # of the largest result


def _calls() -> list[tuple[str, Any, Any]]:
    """Every twelfth example of every operator, and all those of the ones that optional features serve."""
    calls = []
    for name, operator in built_in().items():
        examples = [
            e
            for e in operator.schema.declaration_type.examples(np.random.default_rng(2026))
            if not isinstance(e, ExtraExample)
        ]
        sizes = [sum(getattr(argument, "size", 0) for argument in example.args) for example in examples]
        small = [example for example, size in zip(examples, sizes) if size <= max(_LARGEST, min(sizes))]
        calls += [(name, example.args, example.options) for example in small[:: -1 if name in _SWEPT else -12]]
    return calls


class Work:
    def __init__(self, places: Places, systems: Sequence[str]) -> None:
        self._places, self._systems, self.folder = places, systems, places.fresh("work")
        self.calls = _calls()
        feeds = {
            "transformer": {"x": np.random.default_rng(0).standard_normal((1, 3, 32, 32), np.float32)},
            "resnet": {"image": networks.photo()},
        }
        feeds["quantized"] = networks.quantized_network_feed()
        onnx.save(networks.quantized_network(), self.folder / "quantized.onnx")
        frame = np.ascontiguousarray(skimage.data.astronaut()[60:200:3, 150:300:2])
        (self.folder / "inputs.pickle").write_bytes(pickle.dumps({"calls": self.calls, "frame": frame, **feeds}, 4))
        onnx.save(networks.small_vit(), self.folder / "transformer.onnx")
        onnx.save(networks.resnet(18), self.folder / "resnet.onnx")

        self.installed = places.fresh("anylane")
        build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", self.folder]
        for project in (ROOT, ROOT / "docs" / "example_extension"):
            run(*build, cwd=project)
        places.pip("--no-deps", "--no-index", "--target", self.installed, *self.folder.glob("*.whl"))

    def _on_the_host(self, *arguments: Any, **variables: str) -> None:
        run(sys.executable, *arguments, cwd=self.folder, PYTHONPATH=self.installed, **variables)

    @functools.cached_property
    def bundle(self) -> Path:
        systems = [f"--system={system}" for system in self._systems]
        self._on_the_host(
            "-m", "anylane", "precompile", f"{HERE}/on_row.py:everything", "--exact", *systems, "-o", "matrix.bundle"
        )
        return self.folder / "matrix.bundle"

    @functools.cached_property
    def _expected(self) -> dict[str, np.ndarray]:
        self._on_the_host(HERE / "on_row.py", ".", "expected.npz", "resnet", ANYLANE_TARGET="reference")
        return {name: array for name, array in np.load(self.folder / "expected.npz").items() if name != "facts"}

    def _allowed(self, name: str) -> Any:
        if " " not in name:
            return _MODEL_TOLERANCE * np.abs(self._expected[name]).max()
        operator, args, options = self.calls[int(name.split()[1])]
        given = getattr(al, operator).schema.bind(args, options)
        return getattr(al, operator).schema.declare(given).tolerance(*getattr(al, operator).schema.inputs(given))

    def differences(self, results: Mapping[str, np.ndarray], has_resnet: bool) -> list[str]:
        """Integers must equal the host's reference, and so each other row's. Floats must be within their bounds."""
        wrong = []
        for name, expected in self._expected.items():
            if name == "resnet" and not has_resnet:
                continue
            got = results.get(name)
            if got is None or (got.shape, got.dtype) != (expected.shape, expected.dtype):
                wrong.append(name)
                continue
            agrees = got == expected
            if expected.dtype.kind == "f":
                with np.errstate(invalid="ignore"):
                    near = np.abs(got.astype(np.float64) - expected) <= self._allowed(name)
                agrees = agrees | near | np.isnan(got) & np.isnan(expected)
            wrong += [name] * (not agrees.all())
        return wrong


def integer_checksum(results: Mapping[str, np.ndarray]) -> str:
    parts = (array.tobytes() for _, array in sorted(results.items()) if array.dtype.kind in "biu")
    return hashlib.sha256(b"".join(parts)).hexdigest()[:8]
