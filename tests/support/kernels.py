"""Kernels from text, and random ones with divergent control flow."""

import hashlib
import linecache
import math
import random
import textwrap

import numpy as np

import anylane as al

from .declared import as_tuple


def define(source, **names):
    """Runs source as a notebook runs a cell, and returns the last kernel that it defines."""
    source = textwrap.dedent(source)
    file = f"<cell {hashlib.sha1(source.encode()).hexdigest()[:8]}>"
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    scope = {"al": al, "np": np, "math": math, "F": np.float32, "__name__": "cell", **names}
    exec(compile(source, file, "exec"), scope)
    return [each for each in scope.values() if hasattr(each, "explain")][-1]


def bits(results):
    """Each result's bytes. Which NaN a target makes is its own affair."""
    return [
        (
            each.dtype,
            each.shape,
            np.where(each == each, each, each.dtype.type(each.dtype.kind == "f" and np.nan)).tobytes(),
        )
        for each in as_tuple(results)
    ]


INTEGERS = {"u": "np.uint8", "s": "np.int16", "q": "np.int32", "big": "np.uint64"}


class RandomKernel:
    """Every variable keeps one type and no float is Python's, so plain Python's result is exact for every target."""

    def __init__(self, seed):
        self.random, self.lines, self.loops = random.Random(seed), [], 0
        self.counters = []

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def small(self, low=-3, high=3):
        return f"({self.random.randint(low, high)})"

    def index(self, own, size, depth):
        near = f"{own} + {self.pick(self.small, *self.counters, 'radius')}"
        return self.pick(
            own,
            own,
            f"min(max({near}, 0), {size} - 1)",
            f"max(0, min({size} - 1, {near}))",
            f"({near}) % {size}",
            f"min(abs({near}), {size} - 1)",
            f"{own} - 1",
            f"{size} - 1 - {own}",
            f"{own} // 2",
            lambda: f"({self.whole(depth - 1)}) % {size}",
        )

    def element(self, array, depth):
        channel = f", {self.pick('0', '2', '-1', 'i % 3')}" if array == "rgb" else ""
        return f"{array}[{self.index('y', 'h', depth)}, {self.index('x', 'w', depth)}{channel}]"

    def whole(self, depth=2):
        """A Python integer."""
        if depth <= 0:
            return self.pick("i", "j", "x", "y", "radius", self.small, "int(u)", "int(s)", *self.counters)
        a, b = self.whole(depth - 1), self.whole(depth - 1)
        rounding = self.pick("int", "round", "math.floor", "math.ceil")
        return self.pick(
            lambda: f"({a} {self.pick('+', '-', '*', '&', '|', '^')} {b})",
            lambda: f"({a} {self.pick('//', '%')} {self.pick('3', '4', '-5', f'({b} | 1)')})",
            lambda: f"({a} {self.pick('>>', '<<')} {self.pick('2', f'({b} & 7)')})",
            lambda: f"{self.pick('min', 'max')}({a}, {b})",
            lambda: f"({a} if {self.condition(depth - 1)} else {b})",
            lambda: f"int({self.element('rgb', depth)})",
            lambda: f"{rounding}(max(F(-99), min(F(99), {self.real(depth - 1)})))",
            f"TABLE[{a} % 5]",
            f"steps({a} % 40, {b} % 7)",
            f"abs({a})",
        )

    def real(self, depth=2):
        if depth <= 0:
            return self.pick("a", "b", "F(0.3)", "F(x)", "F(gain)", "src[y, x]")
        a, b = self.real(depth - 1), self.real(depth - 1)
        return self.pick(
            lambda: f"({a} {self.pick('+', '-', '*', '/')} {self.pick(b, b, 'gain', '3')})",
            lambda: f"{self.pick('min', 'max')}({a}, {b})",
            lambda: f"({a} if {self.condition(depth - 1)} else -{b})",
            lambda: self.element("src", depth),
            lambda: f"(src[y, x + {(step := self.small())}] if 0 <= x + {step} < w else {a})",
            lambda: f"F({self.whole(depth - 1)} % 1000)",
            lambda: f"kept[{self.whole(depth - 1)} % 3]",
            f"np.sqrt(abs({a}))",
        )

    def typed(self, name, depth=2):
        if depth <= 0:
            return self.pick(name, name, lambda: f"{INTEGERS[name]}({self.pick(*INTEGERS, 'rgb[y, x, 1]')})")
        a, b = self.typed(name, depth - 1), self.pick(lambda: self.typed(name, depth - 1), "3", "100")
        return self.pick(lambda: f"({a} {self.pick('+', '-', '*', '^', '//', '%', '>>', '<<')} {b})", f"(~{a})")

    def condition(self, depth=1):
        relation = self.pick("<", "<=", ">", ">=", "==", "!=")
        simple = self.pick(
            lambda: f"{self.whole(depth)} {relation} {self.whole(0)}",
            lambda: f"{self.real(depth)} {self.pick('<', '>')} {self.real(0)}",
            lambda: f"src[y, x] > F({self.random.random():.2f})",
            lambda: f"{self.pick(*INTEGERS)} {relation} {self.pick(*INTEGERS, 'i')}",
            lambda: f"{self.pick('x', 'y')} {relation} {self.pick('0', '2', 'w - 1', 'h - 2', 'radius')}",
        )
        if depth <= 0 or self.random.random() < 0.6:
            return simple
        return f"({self.pick('', 'not ')}{simple} {self.pick('and', 'or')} {self.condition(depth - 1)})"

    def line(self, indent, text):
        self.lines.append("    " * indent + text)

    def simple_statement(self):
        name = self.pick(*INTEGERS)
        return self.pick(
            lambda: f"{self.pick('i', 'j')} = {self.whole()} % 2003 - 1000",
            lambda: f"{self.pick('a', 'b')} = {self.real()}",
            lambda: f"{self.pick('a', 'b')} += {self.real(1)}",
            lambda: f"{name} = {self.typed(name)}",
            lambda: f"kept[{self.whole(1)} % 3] = {self.real(1)}",
            lambda: f"al.atomic_add(counts, {self.whole(1)} % 7, {self.whole(0)})",
            lambda: f"reals[y, x] = {self.real(1)}",
            "a, b, i, j = b, a, j, i + 1",
        )

    def loop(self, indent):
        self.loops += 1
        counter = f"k{self.loops}"
        if self.random.random() < 0.3:
            self.line(indent, f"{counter} = 0")
            self.line(indent, f"while {counter} < 5 and {self.condition()}:")
            self.line(indent + 1, f"{counter} += 1")
        else:
            ends = self.pick(
                "3", "-radius, radius + 1", "x - 1, x + 2", "int(u) & 3", "max(x - 2, 0), x", "4, i % 4, -2"
            )
            self.line(indent, f"for {counter} in range({ends}):")
        self.counters.append(counter)
        self.block(indent + 1)
        self.counters.pop()
        if self.random.random() < 0.2:
            self.line(indent, "else:")
            self.line(indent + 1, self.simple_statement())

    def block(self, indent, count=0):
        for _ in range(count or self.random.randint(1, 3)):
            kind = self.random.random() if indent < 5 else 1
            if kind < 0.2:
                self.loop(indent)
            elif kind < 0.4:
                self.line(indent, f"if {self.condition()}:")
                self.block(indent + 1)
                if self.random.random() < 0.5:
                    self.line(indent, "else:")
                    self.block(indent + 1)
            elif kind < (0.55 if self.counters else 0.43):
                self.line(indent, f"if {self.condition()}:")
                self.line(indent + 1, self.simple_statement())
                self.line(indent + 1, self.pick("break", "continue") if self.counters else "continue")
            else:
                self.line(indent, self.simple_statement())

    def source(self, statements=5):
        self.block(2, statements)
        return _TEMPLATE.replace("BODY", "\n".join(self.lines))

    def arguments(self):
        rng = np.random.default_rng(self.random.getrandbits(32))
        shape = self.pick(1, 2, 5, 7), self.pick(1, 3, 17, 37, 71)
        return rng.random(shape, np.float32), rng.integers(0, 256, (*shape, 3), np.uint8), self.pick(0, 1, 2), 1.25


_TEMPLATE = """
TABLE = (3, -1, 4, 1, -5)

def steps(n, limit):
    for count in range(limit):
        if n == 1:
            return count
        n = n // 2 if n % 2 == 0 else 3 * n + 1
    return -n

@al.kernel(out=lambda src: (src, al.Spec(src.shape, "int64"), al.Spec((7,), "int32")))
def random_kernel(src, rgb, radius, gain, *, out):
    reals, wholes, counts = out
    h, w = rgb.shape[:2]
    for y, x in al.grid(h, w):
        i, j, a, b = x, radius, src[y, x], F(gain)
        u = rgb[y, x, 0]
        s, q, big = np.int16(u) * 251, np.int32(u) * 33554467, np.uint64(u) * 0x9E3779B97F4A7C15
        kept = np.zeros(3, F)
BODY
        reals[y, x] += a + b + kept[0] + kept[2]
        wholes[y, x] = i + 3 * j + int(u) + int(s) + int(q) + int(big >> 20)
"""
