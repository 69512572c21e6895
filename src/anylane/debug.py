"""Find out which node of a graph goes wrong, and where in its kernel. See docs/debugging.md."""

from ._debugging.debugger import Debugger, compare, replay
from ._debugging.oclgrind import Finding
from ._debugging.records import NodeRecord, Stop

__all__ = ["Debugger", "Finding", "NodeRecord", "Stop", "compare", "replay"]
