"""Polynomials with integer coefficients, which are the normal form of symbolic sizes.

With it, sizes that are equal are one expression however they were computed, and most comparisons need no guard.
"""

from collections.abc import Mapping

Monomial = tuple[int, ...]  # the numbers of its variables, in falling order. The constant term has none
Polynomial = dict[Monomial, int]  # No coefficient is 0.


def constant(value: int) -> Polynomial:
    return {(): value} if value else {}


def add(a: Polynomial, b: Polynomial, factor: int = 1) -> Polynomial:
    """Returns `a + factor * b`."""
    result = dict(a)
    for monomial, coefficient in b.items():
        if total := result.pop(monomial, 0) + factor * coefficient:
            result[monomial] = total
    return result


def multiply(a: Polynomial, b: Polynomial) -> Polynomial:
    result: Polynomial = {}
    for left, left_coefficient in a.items():
        for right, right_coefficient in b.items():
            monomial = tuple(sorted(left + right, reverse=True))
            if total := result.pop(monomial, 0) + left_coefficient * right_coefficient:
                result[monomial] = total
    return result


def divide_exactly(dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
    """Returns the quotient, or None if there is a remainder."""
    quotient: Polynomial = {}
    leading = max(divisor)
    while dividend:
        monomial = max(dividend)
        coefficient, remainder = divmod(dividend[monomial], divisor[leading])
        variables = list(monomial)
        for variable in leading:
            if variable not in variables:
                return None
            variables.remove(variable)
        if remainder:
            return None
        quotient[tuple(variables)] = coefficient
        dividend = add(dividend, multiply({tuple(variables): coefficient}, divisor), -1)
    return quotient


def split_multiples(dividend: Polynomial, divisor: int) -> tuple[Polynomial, Polynomial]:
    """Returns `(quotient, rest)`, such that `dividend = divisor * quotient + rest`. The constant term stays whole."""
    rest = {monomial: each for monomial, each in dividend.items() if each % divisor or not monomial}
    return {monomial: each // divisor for monomial, each in dividend.items() if monomial not in rest}, rest


def lower_bound(polynomial: Polynomial, bounds: Mapping[int, int]) -> int | None:
    """Returns a value that a polynomial never falls below, given such values for some variables, or None."""
    # Each variable is written as its bound plus a new one that is not negative.
    shifted: Polynomial = {}
    for monomial, coefficient in polynomial.items():
        term: Polynomial = {(): coefficient}
        for variable in monomial:
            if variable not in bounds:
                return None
            term = multiply(term, {(variable,): 1} | constant(bounds[variable]))
        shifted = add(shifted, term)
    bound = shifted.pop((), 0)
    return bound if all(coefficient > 0 for coefficient in shifted.values()) else None
