"""Sorting networks for small medians. A network is a flat list of the pairs of wires to compare and exchange."""

import functools
import itertools

_SORTS = {3: (0, 2, 0, 1, 1, 2), 5: (0, 3, 1, 4, 0, 2, 1, 3, 0, 1, 2, 4, 1, 2, 3, 4, 2, 3)}

Pairs = list[tuple[int, int]]


def sorting_network(size: int) -> tuple[int, ...]:
    return _SORTS[size]


def _merge_exchange(wires: list[int]) -> Pairs:
    """Returns Batcher's odd-even merge sort of these wires."""
    pairs = []
    count = len(wires)
    run = 1
    while run < count:
        gap = run
        while gap:
            for start in range(gap % run, count - gap, 2 * gap):
                for i in range(start, min(start + gap, count - gap)):
                    if i // (2 * run) == (i + gap) // (2 * run):
                        pairs.append((wires[i], wires[i + gap]))
            gap //= 2
        run *= 2
    return pairs


def _evaluate(values: list[int], pairs: Pairs, wire: int) -> int:
    """Runs a network on bit vectors of zeros and ones, and returns what ends up on `wire`."""
    values = list(values)
    for a, b in pairs:
        values[a], values[b] = values[a] & values[b], values[a] | values[b]
    return values[wire]


@functools.cache
def median_of_sorted_columns(size: int) -> tuple[tuple[int, ...], int]:
    """Returns a median network for a square whose columns are sorted, and the wire that the median ends up on.

    Wires are numbered `row * size + column`. Once the rows are sorted too, only a band around the antidiagonal can hold
    the median, so the network sorts that band. Every pair that makes no difference is then dropped. By the zero-one
    principle it is enough to test inputs of zeros and ones, which here are the bits of one long integer for each wire.
    """
    half = size * size // 2
    row_sort = list(zip(_SORTS[size][::2], _SORTS[size][1::2]))
    cells = itertools.product(range(size), repeat=2)
    band = [(r, c) for r, c in cells if max((r + 1) * (c + 1), (size - r) * (size - c)) <= half + 1]
    wires = [r * size + c for r, c in sorted(band, key=sum)]
    pairs = [(r * size + a, r * size + b) for r in range(size) for a, b in row_sort] + _merge_exchange(wires)
    middle = wires[len(wires) // 2]
    cases = (size + 1) ** size

    def ones(row: int, column: int) -> int:
        """Returns one wire's bits. Each digit of a case's number, in base `size + 1`, sets one sorted column."""
        run = (size + 1) ** column
        period = run * (size + 1)
        return ((1 << run * (row + 1)) - 1) * (((1 << cases) - 1) // ((1 << period) - 1))

    values = [ones(row, column) for row in range(size) for column in range(size)]
    expected = _evaluate(values, pairs, middle)
    for index in reversed(range(len(pairs))):
        fewer = pairs[:index] + pairs[index + 1 :]
        if _evaluate(values, fewer, middle) == expected:
            pairs = fewer
    return tuple(itertools.chain(*pairs)), middle
