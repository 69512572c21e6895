"""A layer's epilogue for the bfloat16 microkernels, whose driver is linalg/packed_product.py."""

import functools
from typing import NamedTuple

from ..linalg import packed_product
from ..linalg.packed_product import Place, PlainResult, plain_epilogue
from ..simd.ops import Pointer, load, load_first, muladd, store_first
from .epilogue import Epilogue, activate


class LayerResult(NamedTuple):
    out: PlainResult
    residual: PlainResult
    outputs: int  # of one group
    epilogue: Epilogue


def _corner(matrices: PlainResult, place: Place) -> Pointer:
    return matrices.data + (
        place.group * matrices.group_stride + place.first_pixel * matrices.stride + place.first_output
    )


@functools.cache
def layer_epilogue(NR: int) -> packed_product.Epilogue:
    def finish(layer: LayerResult, place: Place, sums: Pointer) -> None:
        channel, count, epilogue = place.group * layer.outputs + place.first_output, place.outputs, layer.epilogue
        scale, bias = load_first(epilogue.scale, channel, count, NR), load_first(epilogue.bias, channel, count, NR)
        dst, residual = _corner(layer.out, place), _corner(layer.residual, place)
        for i in range(place.pixels):
            v = muladd(load(sums, i * NR, NR), scale, bias)
            if epilogue.has_residual:
                v = v + load_first(residual, i * layer.residual.stride, count, NR)
            store_first(dst, i * layer.out.stride, count, activate(v, epilogue))

    return plain_epilogue(NR)._replace(finish=finish)
