"""Finds each query's nearest descriptors by brute force. A work item is one query.

The candidates are transposed, so that lanes run across them, and each distance is summed in the order of its elements
whatever the vector width. A block of candidates stays in cache while it meets all of a thread's queries.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from numpy import float32, inf, uint8, uint16

from ..simd.ops import Buffer, Pointer, Vector, bits_of, cast, load, lowest_bit, splat, store
from .lbp import count_bits

MAX_BLOCK = 64
_BYTES_PER_SUM = 16  # Their bits can be counted in a byte.


class Descriptors(NamedTuple):
    queries: Buffer
    candidates: Buffer  # On the CPU they are transposed, and a block beyond their end may be read.
    candidate_count: int
    length: int


class Neighbors(NamedTuple):
    indices: Buffer
    distances: Buffer  # Euclidean ones are squared until the end.
    k: int


def _insert(neighbors: Neighbors, query: int, index: int, distance: float) -> None:
    """Puts a candidate in its place among a query's nearest, after any that are as near, if it is near enough."""
    indices, distances = neighbors.indices + query * neighbors.k, neighbors.distances + query * neighbors.k
    place = neighbors.k - 1
    if distance < distances[place]:
        while place and distance < distances[place - 1]:
            indices[place], distances[place] = indices[place - 1], distances[place - 1]
            place -= 1
        indices[place], distances[place] = index, distance


@functools.cache
def match_kernel(lanes: int, is_hamming: bool) -> Callable[..., None]:
    BLOCK = MAX_BLOCK if is_hamming else 4 * lanes

    def hamming(query: Pointer, block: Pointer, pitch: int, length: int) -> Vector:
        total = splat(0, uint16, BLOCK)
        for start in range(0, length, _BYTES_PER_SUM):
            partial = splat(0, uint8, BLOCK)
            for i in range(start, min(start + _BYTES_PER_SUM, length)):
                partial += count_bits(load(block, i * pitch, BLOCK) ^ query[i])
            total += cast(partial, uint16)
        return cast(total, float32)

    def squared_euclidean(query: Pointer, block: Pointer, pitch: int, length: int) -> Vector:
        total = splat(0, float32, BLOCK)
        for i in range(length):
            difference = load(block, i * pitch, BLOCK) - query[i]
            total += difference * difference
        return total

    measure = hamming if is_hamming else squared_euclidean

    def match(begin: int, end: int, descriptors: Descriptors, neighbors: Neighbors, scratch: Pointer) -> None:
        count, length, k = descriptors.candidate_count, descriptors.length, neighbors.k
        for slot in range(begin * k, end * k):
            neighbors.indices[slot], neighbors.distances[slot] = -1, inf
        for first in range(0, count, BLOCK):
            for query in range(begin, end):
                distances = measure(descriptors.queries + query * length, descriptors.candidates + first, count, length)
                nearer = bits_of(distances < neighbors.distances[query * k + k - 1])
                store(scratch, 0, distances)
                while nearer and first + lowest_bit(nearer) < count:
                    _insert(neighbors, query, first + lowest_bit(nearer), scratch[lowest_bit(nearer)])
                    nearer &= nearer - 1
        if not is_hamming:
            for slot in range(begin * k, end * k):
                neighbors.distances[slot] = math.sqrt(neighbors.distances[slot])

    return match
