"""What the application programs share. They know nothing of anylane."""

import json
import time
from collections.abc import Callable, Sequence
from typing import Any


def measure(process: Callable[[Any], Any], first: Any, others: Sequence[Any]) -> None:
    """Prints the clock at the first result, the time that the others take, their results, and the peak memory."""
    process(first)
    first_at, start = time.time(), time.perf_counter()
    results = [process(each) for each in others]
    seconds = time.perf_counter() - start
    with open("/proc/self/status", encoding="ascii") as status:
        peak = next(int(line.split()[1]) / 1024 for line in status if line.startswith("VmHWM"))
    print(json.dumps({"first_at": first_at, "seconds": seconds, "results": results, "MiB": peak}))
