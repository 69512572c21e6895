"""Handlers for ONNX's random operators. They run between two stages, since each run needs a new seed."""

import random
from collections.abc import Sequence
from typing import Any

import anylane as al

from ..._core import checks
from .._host import HostContext
from .._loader import DTYPES
from .._nodes import Handlers
from .._proto import TensorProto
from .elementwise import convert

HANDLERS: Handlers = Handlers()
_chosen_seeds: random.Random | None = None


def set_seed(seed: int) -> None:
    """Makes the random nodes that first run after this call repeatable, if they have no seed of their own."""
    global _chosen_seeds
    _chosen_seeds = random.Random(checks.integer("set_seed: seed", seed, -(2**63), 2**64))


def _draw(ctx: HostContext, shape: Sequence[int], distribution: Any, seed: float | None) -> Any:
    """Returns the next numbers of a node's own stream."""
    if "seeds" not in ctx.state:
        if seed is None and _chosen_seeds:
            seed = _chosen_seeds.getrandbits(64)
        # The system's generator has no state, which a forked worker would share with its parent.
        ctx.state["seeds"] = random.SystemRandom() if seed is None else random.Random(seed)
    return ctx.op(al.random_numbers, list(shape), seed=ctx.state["seeds"].getrandbits(64), distribution=distribution)


def _spread(ctx: HostContext, numbers: Any, scale: float, offset: float, dtype: Any) -> Any:
    if (scale, offset) != (1, 0):
        numbers = ctx.op(al.convert_depth, numbers, "float32", scale=scale, offset=offset)
    return convert(ctx, numbers, dtype)


def _shape_and_type(like: Any, shape: list[int] | None, dtype: int | None) -> tuple[Any, Any]:
    if like is None:
        return shape, DTYPES[dtype or TensorProto.FLOAT]
    return like.shape, DTYPES[dtype] if dtype else like.dtype


@HANDLERS.register("RandomUniform", "RandomUniformLike", on_host=True)
def _uniform(
    ctx: HostContext,
    like: Any = None,
    *,
    shape: list[int] | None = None,
    dtype: int | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Any:
    sizes, element_type = _shape_and_type(like, shape, dtype)
    return _spread(ctx, _draw(ctx, sizes, "uniform", seed), high - low, low, element_type)


@HANDLERS.register("RandomNormal", "RandomNormalLike", on_host=True)
def _normal(
    ctx: HostContext,
    like: Any = None,
    *,
    shape: list[int] | None = None,
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Any:
    sizes, element_type = _shape_and_type(like, shape, dtype)
    return _spread(ctx, _draw(ctx, sizes, "normal", seed), scale, mean, element_type)


@HANDLERS.register("Bernoulli", on_host=True)
def _bernoulli(ctx: HostContext, chances: Any, *, dtype: int | None = None, seed: float | None = None) -> Any:
    numbers = convert(ctx, _draw(ctx, chances.shape, "uniform", seed), chances.dtype)
    return convert(ctx, ctx.op(al.less, numbers, chances), DTYPES[dtype] if dtype else chances.dtype)


@HANDLERS.register("Multinomial", on_host=True)
def _multinomial(
    ctx: HostContext, logits: Any, *, dtype: int = TensorProto.INT32, sample_size: int = 1, seed: float | None = None
) -> Any:
    batch, classes = logits.shape
    shares = ctx.op(al.softmax, convert(ctx, logits, "float32"))
    bounds = ctx.reshape(ctx.op(al.cumulative, shares), (batch, 1, classes))
    totals = ctx.op(al.strided_slice, bounds, [-1], [classes], axes=[2])  # They are 1 but for rounding.
    numbers = ctx.op(al.multiply, _draw(ctx, (batch, sample_size, 1), "uniform", seed), totals)
    return convert(ctx, ctx.op(al.argmax, convert(ctx, ctx.op(al.less, numbers, bounds), "uint8")), DTYPES[dtype])
