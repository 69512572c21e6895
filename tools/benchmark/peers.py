"""The suites that run `rows`: beside the peer, and on one thread beside many."""

import re
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import cv2
import limits
import threadpoolctl
from contest import Contest
from rows import ROWS
from timing import interleaved

import anylane as al

_OPERATIONS_PER_BYTE = 4  # from which a row is held against peak arithmetic, and not against a copy
# The seconds that a peer's idle workers take to stop spinning: OpenCV's, and by the end of a group's name the others'.
_REST, _LONG_RESTS = 0.03, {"gemm": 0.3, "layers": 0.1, "detection": 0.3}
_NEVER_HELD = ("layers", "detection")  # ONNX Runtime cannot be held, and OpenVINO has no ROI pooling for SSE.
_LONG_TURN = 0.1  # seconds; a virtual core that has been idle takes a while to run at full speed


def _chosen(pattern: str, left_out: Collection[str] = ()) -> Iterator[tuple[str, str, Contest]]:
    for (group, name), make in ROWS.items():
        if group not in left_out and re.search(pattern, f"{group}: {name}"):
            yield group, name, make()


def against_peers(options: Any) -> Iterator[dict[str, Any]]:
    """A target's column is the peer's time over ours. "limit" is the share of the machine's that the first reaches."""
    al.set_num_threads(options.threads)
    cv2.setNumThreads(options.threads)
    threadpoolctl.threadpool_limits(options.threads, "blas")
    ratios: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for group, name, contest in _chosen(options.filter, _NEVER_HELD if options.hold_peers else ()):
        contenders = {"peer": partial(contest.peer, contest.outputs())}
        expected = contenders["peer"]()
        for target in options.targets:
            contenders[target] = contest.ours(target, contest.outputs())
            if not (error := contest.error(contenders[target](), expected)) <= contest.tolerance:
                raise SystemExit(f"{group}: {name}: {target} is {error} from the peer; {contest.tolerance} is allowed")
        first, operations = options.targets[0], contest.operations()
        is_arithmetic = operations > _OPERATIONS_PER_BYTE * contest.moved()
        limit = limits.arithmetic(operations, first) if is_arithmetic else limits.memory(contest.moved(), first)
        rest = _LONG_RESTS.get(group.split()[-1], _REST) if options.threads > 1 else 0
        has_limit = options.threads == 1 and not options.hold_peers
        contenders |= {"limit": limit[0]} if has_limit else {}
        seconds = interleaved(contenders, options.rounds, rest=rest)
        for target in options.targets:
            ratios[group][target].append(seconds["peer"] / seconds[target])
        row = {
            "row": f"{group}: {name}",
            "peer ms": seconds["peer"] * 1e3,
            "ms": seconds[first] * 1e3,
            "limit": f"{seconds['limit'] * limit[1] / seconds[first]:.0%}{' F' * is_arithmetic}" if has_limit else None,
        }
        yield row | {target: values[-1] for target, values in ratios[group].items()}
    for group, by_target in ratios.items():
        means = {target: statistics.geometric_mean(values) for target, values in by_target.items()}
        yield {"row": f"{group}: geometric mean", "peer ms": None, "ms": None, "limit": None} | means


def scaling(options: Any) -> Iterator[dict[str, Any]]:
    """How many times faster than one thread. The peer's own figure shows what the machine allows."""

    def on(threads: int, call: Callable[[], object]) -> None:
        al.set_num_threads(threads)
        call()

    def peer_scaling(call: Callable[[], object]) -> float:
        seconds = []
        for threads in (1, 2):
            cv2.setNumThreads(threads)
            with threadpoolctl.threadpool_limits(threads):
                seconds.append(interleaved({"": call}, options.rounds)[""])
        time.sleep(0.3)  # until its workers stop spinning
        return seconds[0] / seconds[1]

    counts = sorted({1, 2, max(options.threads, 2)})
    for group, name, contest in _chosen(options.filter or "^(remap|resize|gemm).*(barrel|720p|4K|1024|12544)"):
        call = contest.ours(options.targets[0], out := contest.outputs())
        seconds = interleaved({str(count): partial(on, count, call) for count in counts}, options.rounds, _LONG_TURN)
        row = {"row": f"{group}: {name}", "1 thread ms": seconds["1"] * 1e3}
        yield (
            row
            | {f"{count} threads": seconds["1"] / seconds[str(count)] for count in counts[1:]}
            | {"peer, 2": peer_scaling(partial(contest.peer, out))}
        )
