"""One operator beside its peer."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import anylane as al


def distance(ours: Any, theirs: Any) -> float:
    """The largest difference, between two arrays or two sequences of them."""
    pairs = zip(ours, theirs, strict=True) if isinstance(ours, tuple) else [(ours, theirs)]
    return max(np.abs(a.astype(np.float64) - np.reshape(b, a.shape)).max() for a, b in pairs)


def relative_distance(got: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(np.float32(got) - expected) / np.linalg.norm(expected))


class Contest(NamedTuple):
    """Both sides write into `out=` where they can, so that neither is timed allocating."""

    operator: Any
    args: tuple[Any, ...]
    options: dict[str, Any]
    peer: Callable[[Any], Any]  # takes arrays like our results, and returns its own
    tolerance: float
    plan: bool = False  # with everything but the first argument constant
    error: Callable[[Any, Any], float] = distance

    def outputs(self) -> Any:
        specs = self.operator.validate(*self.args, **self.options).output
        return (
            tuple(np.ones(s.shape, s.dtype) for s in specs)
            if isinstance(specs, tuple)
            else np.ones(specs.shape, specs.dtype)
        )

    def moved(self) -> int:
        """The bytes of its arrays and results. A plan's constants are left out."""
        results = out if isinstance(out := self.outputs(), tuple) else (out,)
        given = self.args[:1] if self.plan else self.args
        arrays = [each for arg in given for each in (arg if isinstance(arg, list | tuple) else [arg])]
        return sum(getattr(each, "nbytes", 0) for each in (*arrays, *results))

    def operations(self) -> int:
        """Floating-point ones, if it is a matrix product."""
        depth = self.operator is al.gemm and self.args[0].shape[not self.options["trans_a"]]
        return depth and 2 * depth * self.outputs().size

    def ours(self, target: str, out: Any) -> Callable[[], Any]:
        args = [out if arg is IN_PLACE else arg for arg in self.args]
        if (
            sum(each.nbytes for each in (out if isinstance(out, tuple) else [out])) < 100
        ):  # a few numbers are simply returned
            out = None
        if not self.plan:
            return partial(self.operator, *args, **self.options, out=out, target=target)
        first, *rest = args
        plan = self.operator.configure(al.Spec(first.shape, first.dtype), *rest, **self.options, target=target)
        return partial(plan, first, out=out)


IN_PLACE = np.ones((1080, 1920), np.float32)  # an argument that stands for the output
