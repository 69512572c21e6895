"""Counts calls, and for `anylane accelerate --report` also records their times and reasons."""

import collections
import time
from collections.abc import Callable
from typing import Any


class Tally:
    def __init__(self, report_folder: str | None) -> None:
        self.served, self.forwarded = collections.Counter[str](), collections.Counter[str]()
        self.allows_fallback = True
        self.record: Callable[[str, str, int], None] | None = None  # It takes a name, a reason and nanoseconds.
        if report_folder:
            from .report import start_recording

            self.record = start_recording(report_folder)

    def serve(self, name: str, function: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
        """Calls one of anylane's functions, and counts it unless it raises."""
        start = time.perf_counter_ns()
        result = function(*args, **named)
        self.served[name] += 1
        if self.record:
            self.record(name, "", time.perf_counter_ns() - start)
        return result

    def forward(self, name: str, reason: str, function: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
        """Calls one of a real library's functions, and counts it."""
        self.forwarded[name] += 1
        start = time.perf_counter_ns()
        try:
            return function(*args, **named)
        finally:
            if self.record:
                self.record(name, reason, time.perf_counter_ns() - start)
