"""Lowers Python's operators on vectors and pointers, and the selections that other ops are built from."""

import operator
from collections.abc import Callable

from ...runtime.abi import BOOL, Kind
from ...simd import ops
from ..emitter import Emitter, Value, is_float, is_signed
from .registry import OPERATORS, Lowering, _int, _lowers


def _arithmetic(on_float: str | None, on_signed: str | None, on_unsigned: str | None) -> Lowering:
    def lowering(e: Emitter, a: Value, b: Value) -> Value:
        if a.kind.pointer and on_signed == "add":
            return Value(e.address(a, b), a.kind)
        a, b = e.match(a, b)
        name = on_float if is_float(a.kind.dtype) else on_signed if is_signed(a.kind.dtype) else on_unsigned
        if name is None:
            raise TypeError(f"no such operator for {a.kind}")
        return Value(getattr(e.b, name)(a.ir, b.ir), a.kind)

    return lowering


def _comparison(symbol: str) -> Callable[[Emitter, Value, Value], Value]:
    def lowering(e: Emitter, a: Value, b: Value) -> Value:
        a, b = e.match(a, b)
        if is_float(a.kind.dtype):
            compare = e.b.fcmp_unordered if symbol == "!=" else e.b.fcmp_ordered
        else:
            compare = e.b.icmp_signed if is_signed(a.kind.dtype) else e.b.icmp_unsigned
        return Value(compare(symbol, a.ir, b.ir), Kind("bool", a.kind.lanes))

    return lowering


@_lowers(operator.getitem, table=OPERATORS)
def getitem(e: Emitter, p: Value, index: Value) -> Value:
    return Value(e.b.load(e.address(p, index), align=1), p.kind._replace(pointer=False))


@_lowers(operator.setitem, table=OPERATORS)
def setitem(e: Emitter, p: Value, index: Value, value: Value) -> None:
    if not value.kind.lanes:
        value = e.convert(value, p.kind.dtype)
    e.b.store(value.ir, e.address(p, index), align=1)


@_lowers(bool)
def truth(e: Emitter, x: Value) -> Value:
    if x.kind.lanes:
        raise TypeError(f"{x.kind} is not one truth value: use all_of or where")
    return x if x.kind == BOOL else _comparison("!=")(e, x, _int(0))


@_lowers(ops.where)
def where(e: Emitter, mask: Value, a: Value, b: Value) -> Value:
    a, b = e.match(a, b)
    if mask.kind != Kind("bool", a.kind.lanes):
        raise TypeError(f"cannot choose between {a.kind} by {mask.kind}")
    return Value(e.b.select(mask.ir, a.ir, b.ir), a.kind)


@_lowers(ops.minimum, min)
def minimum(e: Emitter, a: Value, b: Value) -> Value:
    return where(e, _comparison("<")(e, a, b), a, b)


@_lowers(ops.maximum, max)
def maximum(e: Emitter, a: Value, b: Value) -> Value:
    return where(e, _comparison(">")(e, a, b), a, b)


for _plain, _in_place, _names in (
    (operator.add, operator.iadd, ("fadd", "add", "add")),
    (operator.sub, operator.isub, ("fsub", "sub", "sub")),
    (operator.mul, operator.imul, ("fmul", "mul", "mul")),
    (operator.truediv, operator.itruediv, ("fdiv", None, None)),
    (operator.and_, operator.iand, (None, "and_", "and_")),
    (operator.or_, operator.ior, (None, "or_", "or_")),
    (operator.xor, operator.ixor, (None, "xor", "xor")),
    (operator.lshift, operator.ilshift, (None, "shl", "shl")),
    (operator.rshift, operator.irshift, (None, "ashr", "lshr")),
):
    OPERATORS[_plain] = OPERATORS[_in_place] = _arithmetic(*_names)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    OPERATORS[getattr(operator, _name)] = _comparison(_symbol)
