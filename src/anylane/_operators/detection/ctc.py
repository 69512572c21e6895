"""The declaration of `ctc_greedy_decode`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.operand import Operand
from ..._runtimes.spec import Spec
from ..common.composite import Term, call_operator, index_table, lower_term
from ..common.example_data import random_tensor
from ..common.layout import LayoutAgnostic
from ..tensors.gather import check_indices, lower_gather, lower_index_check
from ..tensors.pad import shift
from ..tensors.reduce import argmax
from ..tensors.top_k import lower_top_k


class CtcGreedyDecode(LayoutAgnostic):
    """The likeliest class at each step, without repeats and blanks: `(labels, count)`. Each row of labels ends in -1s.

    scores: `(N, steps, classes)`.
    lengths: `(N,)`, how many steps of each sequence are real. By default, all.
    blank: its class. By default, the last.
    merge: whether a class that follows itself is dropped.

    >>> ctc_greedy_decode(np.eye(3, dtype="f4")[None, [0, 0, 2, 0, 1]])[0].tolist()
    [[0, 0, 1, -1, -1]]
    """

    name, results = "ctc_greedy_decode", ("labels", "count")

    def __init__(self, scores: Spec, lengths: Spec | None = None, *, blank: int = -1, merge: bool = True) -> None:
        checks.tensor("scores", scores, "(N, steps, classes)", None, None, None)
        batch, steps, classes = scores.shape
        if not (0 < steps < 2**31 and 0 < classes < 2**31):
            raise BadArgument("scores", "1 to 2**31 steps and classes", f"shape {scores.shape}")
        if lengths:
            checks.dtype("lengths", lengths, "int32", "int64")
            if lengths.shape != (batch,):
                raise BadArgument("lengths", f"shape ({batch},)", f"shape {lengths.shape}")
        self.blank, self.merge = checks.axis("blank", blank, classes), checks.flag("merge", merge)
        self.output = Spec((batch, steps), "int64"), Spec((batch,), "int32")

    def reference(self, scores: np.ndarray, lengths: Any) -> tuple[np.ndarray, np.ndarray]:
        labels, steps = np.full(scores.shape[:2], -1), scores.shape[1]
        lengths = np.full(len(scores), steps) if lengths is None else lengths
        check_indices(f"{self.name}: lengths", lengths, 0, steps)
        for row, path, length in zip(labels, scores.argmax(2), lengths):
            kept = [
                c
                for t, c in enumerate(path[:length])
                if c != self.blank and not (self.merge and t and path[t - 1] == c)
            ]
            row[: len(kept)] = kept
        return labels, (labels >= 0).sum(1)

    def lower(self, build: Any, out: tuple[Operand, Operand], scores: Operand, lengths: Operand | None) -> None:
        path, steps = call_operator(build, argmax, scores), scores.shape[1]
        kept = Term(path).differs(self.blank)
        if self.merge:
            kept &= Term(path).differs(call_operator(build, shift, path, (0, 1), value=-1))
        if lengths:
            kept &= Term(index_table(build, path.shape, 1, "int64")) < lower_index_check(
                build, f"{self.name}: lengths", lengths, 0, steps
            ).with_axis(1)
        order, count = lower_top_k(build, lower_term(build, kept.to("float32")), steps, 0.0)
        lower_term(build, Term(lower_gather(build, path, order, 1, 1)).where(Term(order) >= 0, -1), out[0])
        lower_term(build, Term(count).to("int32"), out[1])

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 3, 70, 4), np.array([70, 0, 31], "int32"))
        yield ExtraExample(random_tensor(rng, 1, 9, 3), blank=0, merge=False)


ctc_greedy_decode = Operator(CtcGreedyDecode)
