"""What `precision` means for a product: its factors may be rounded, and its sums are float32."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, get_args

import numpy as np

from ..._base.halves import HALVES, Precision
from ..._core import checks
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ...cpu_variants.linalg.microkernel_dot import BFLOAT_MICROKERNELS, DotMicrokernel
from ..common.composite import Term, lower_term
from ..common.expression import Expression
from ._packed_product_cpu import choose_microkernel
from .product import Product

if TYPE_CHECKING:
    from ..._runtimes.cpu.builder import CpuBuilder


def check_precision(precision: Precision) -> str:
    """Returns its name. A NumPy type will also do."""
    if isinstance(precision, str):
        return checks.choice("precision", precision, get_args(Precision))
    return checks.element_type("precision", precision, get_args(Precision))


def rounding_bound(
    precision: str, a: np.ndarray, b: np.ndarray, product: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray | float:
    """Returns how far rounding the factors may move a product, given their magnitudes."""
    if not (half := HALVES.get(precision)):
        return 0.0
    largest = (each * (1 + half.rounding_error) + half.tiny_error for each in (a, b))
    return product(*largest) - product(a, b)


def bfloat_microkernel(build: CpuBuilder, precision: str, k: int) -> DotMicrokernel | None:
    """Returns the microkernel that this precision allows, or None if the CPU has no unit for it."""
    return choose_microkernel(build, BFLOAT_MICROKERNELS, 2 * k) if precision == "bfloat16" and k else None


def with_bfloat_source(build: CpuBuilder, product: Product) -> Product:
    """Adds the rounding of a product's source. The result holds the bits of bfloat16s."""
    bits: Operand = build.temporary(Spec(product.src.shape, "uint16"))
    lower_term(build, Term(Expression("narrow_bfloat", "uint16", (Term(product.src).expression,))), bits)
    return product._replace(src=bits)
