"""Greedy decoding for connectionist temporal classification."""

import itertools
from collections.abc import Iterator

import numpy as np

from ..._core import checks
from ..._core.checks import BadArgument
from ..._core.declaration import Example, ExtraExample
from ..._core.operator import Operator
from ..._runtimes.base import Builder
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

    name = "ctc_greedy_decode"
    results = ("labels", "count")

    def __init__(self, scores: Spec, lengths: Spec | None = None, *, blank: int = -1, merge: bool = True) -> None:
        checks.tensor("scores", scores, "(N, steps, classes)", None, None, None)
        batch, steps, classes = scores.shape
        if not (0 < steps < 2**31 and 0 < classes < 2**31):
            raise BadArgument("scores", "1 to 2**31 steps and classes", f"shape {scores.shape}")
        if lengths:
            checks.dtype("lengths", lengths, "int32", "int64")
            if lengths.shape != (batch,):
                raise BadArgument("lengths", f"shape ({batch},)", f"shape {lengths.shape}")
        self.blank = checks.integer("blank", blank, -classes, classes - 1) % classes
        self.merge = checks.flag("merge", merge)
        self.output = Spec((batch, steps), "int64"), Spec((batch,), "int32")

    def reference(self, scores: np.ndarray, lengths: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        batch, steps, _ = scores.shape
        if lengths is None:
            lengths = np.full(batch, steps)
        check_indices(f"{self.name}: lengths", lengths, 0, steps)
        labels = np.full((batch, steps), -1)
        for row, path, length in zip(labels, scores.argmax(2), lengths):
            path = path[:length]
            if self.merge:
                path = [label for label, _ in itertools.groupby(path)]
            kept = [label for label in path if label != self.blank]
            row[: len(kept)] = kept
        return labels, (labels >= 0).sum(1)

    def lower(self, build: Builder, out: tuple[Operand, Operand], scores: Operand, lengths: Operand | None) -> None:
        steps = scores.shape[1]
        path = call_operator(build, argmax, scores)
        is_kept = Term(path).differs(self.blank)
        if self.merge:
            is_kept &= Term(path).differs(call_operator(build, shift, path, (0, 1), value=-1))
        if lengths:
            lengths = lower_index_check(build, f"{self.name}: lengths", lengths, 0, steps)
            is_kept &= Term(index_table(build, path.shape, 1, "int64")) < lengths.with_axis(1)
        # Top-k is stable, so on a mask it lists the kept steps in order.
        kept_steps, count = lower_top_k(build, lower_term(build, is_kept.to("float32")), steps, above=0.0)
        labels = lower_gather(build, path, kept_steps, axis=1, batch_axes=1)
        lower_term(build, Term(labels).where(Term(kept_steps) >= 0, -1), out[0])
        lower_term(build, Term(count).to("int32"), out[1])

    @classmethod
    def examples(cls, rng: "np.random.Generator") -> Iterator[Example]:
        yield Example(random_tensor(rng, 3, 70, 4), np.array([70, 0, 31], "int32"))
        yield ExtraExample(random_tensor(rng, 1, 9, 3), blank=0, merge=False)


ctc_greedy_decode = Operator(CtcGreedyDecode)
