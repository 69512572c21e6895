"""What the debugger tells."""

from dataclasses import dataclass

from .._runtimes.base import KernelInfo


@dataclass
class NodeRecord:
    """`status` is "pending", "done", "nan", "unwritten" or "failed"."""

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
    """`reason` is "step", "breakpoint", "condition", "nan", "unwritten", "failed", "differs" or "finished"."""

    reason: str
    node: NodeRecord | None = None
    detail: str = ""
    index: tuple[int, ...] | None = None  # of the first element at fault

    def __str__(self) -> str:
        place = "" if self.node is None else f" at node {self.node.name!r} ({self.node.source}, on {self.node.target})"
        return f"{self.reason}{place}" + f": {self.detail}" * bool(self.detail)
