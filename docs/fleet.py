"""Two ways to spread a plan over a dask.distributed cluster whose workers have different CPUs."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import anylane as al


def _call(plan: Any, *arrays: np.ndarray, **options: Any) -> Any:
    return plan(*arrays, **options)


def _everywhere(client: Any, plan: Any) -> Any:
    """A task's result is sent to each worker once, and is made again if they die. Scattered data would be lost."""
    return client.submit(next, iter([plan]), pure=False)


def over_frames(client: Any, plan: Any, frames: Sequence[np.ndarray]) -> list[Any]:
    """`plan` may be a compiled graph too. Returns futures."""
    shared = _everywhere(client, plan)
    return [client.submit(_call, shared, frame, pure=False) for frame in frames]


def _cuts(length: int, tile: int, before: int, after: int) -> Iterator[tuple[slice, slice, slice]]:
    """Along one axis: what a tile reads, the part of its result that is right, and where that goes.

    Tiles at the edge move inwards, so all have the plan's shape, and the plan's own border mode applies there.
    """
    if not before + after < tile <= length:
        raise ValueError(f"a tile's side must be over {before + after} and at most {length}, not {tile}")
    done = 0
    while done < length:
        start = min(max(done - before, 0), length - tile)
        end = length if start + tile == length else start + tile - after
        yield slice(start, start + tile), slice(done - start, end - start), slice(done, end)
        done = end


def over_tiles(client: Any, plan: al.Plan, image: np.ndarray) -> dict[Any, tuple[slice, slice]]:
    """For a local operator that keeps the size, with any border but "wrap". Returns each future's place."""
    (tile,), (top, bottom, left, right) = plan.inputs.values(), plan.border
    rows, columns = _cuts(image.shape[0], tile.shape[0], top, bottom), _cuts(image.shape[1], tile.shape[1], left, right)
    shared, places = _everywhere(client, plan), {}
    for read, window, place in (zip(*pair) for pair in itertools.product(rows, columns)):
        places[client.submit(_call, shared, image[read], window=window, pure=False)] = place
    return places


def assembled(places: dict[Any, tuple[slice, slice]], out: np.ndarray) -> np.ndarray:
    for future, place in places.items():
        out[place] = future.result()
    return out
