"""Times contenders in turns, so that a noisy machine slows them all alike."""

import statistics
import time
from collections.abc import Callable, Mapping


def interleaved(
    contenders: Mapping[str, Callable[[], object]], rounds: int, turn: float = 0.015, rest: float = 0
) -> dict[str, float]:
    """The median seconds per call. Each turn opens with an untimed call, which warms caches and wakes threads."""
    turns: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            time.sleep(rest)
            call()
            calls, start = 0, time.perf_counter()
            while not calls or time.perf_counter() - start < turn:
                call()
                calls += 1
            turns[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(times) for name, times in turns.items()}
