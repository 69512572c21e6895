"""The records through which the debugger reports on a run."""

from dataclasses import dataclass
from typing import Any

from .._runtimes.base import KernelInfo


@dataclass
class NodeRecord:
    """The state of one node in a run. `status` is "pending", "done", "nan", "unwritten" or "failed"."""

    name: str
    operator: str
    source: str  # the file and line that added it
    target: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    status: str = "pending"
    detail: str = ""
    kernels: tuple[KernelInfo, ...] = ()
    seconds: float = 0.0


@dataclass(frozen=True)
class Stop:
    """Why and where the debugger stopped.

    `reason` is "step", "breakpoint", "condition", "nan", "unwritten", "failed", "differs", "not compared" or
    "finished".
    """

    reason: str
    node: NodeRecord | Any = None  # None only when it has finished, so callers need not check it first
    detail: str = ""
    index: tuple[int, ...] | None = None  # of the first element at fault

    def __str__(self) -> str:
        text = self.reason
        if self.node is not None:
            text += f" at node {self.node.name!r} ({self.node.source}, on {self.node.target})"
        if self.detail:
            text += f": {self.detail}"
        return text
