"""Translates Python's expressions."""

import ast
import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from .._base.dtypes import DTYPES
from . import allocation, arithmetic, indexing, library
from .control_flow import ControlFlow
from .emitter import Emitter
from .functions import TRANSLATIONS, to_type
from .ir import Place
from .source import MISSING, Sources, Watched, outer_variable, plain_function
from .values import PYTHON_TYPES, Range, Refusal, Scalar, Type, Unusable, View, describe, require_scalar

_MAX_TUPLE_ITEMS = 2**16
_FOREIGN_PACKAGES = ("anylane", "numpy", "random", "scipy")  # whose functions are not helpers

BINARY_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.LShift: "left_shift",
    ast.RShift: "right_shift",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
}
_COMPARISONS = {ast.Lt: "less", ast.LtE: "less_equal", ast.Eq: "equal", ast.NotEq: "not_equal"}
_SWAPPED = {ast.Gt: "less", ast.GtE: "less_equal"}

_INSTEAD = {
    ast.ListComp: "comprehensions: fill an array from np.zeros in a loop",
    ast.GeneratorExp: "generators: write a for loop",
    ast.Dict: "dictionaries: use a table that is indexed by integers",
    ast.DictComp: "dictionaries: use a table that is indexed by integers",
    ast.Set: "sets: use a tuple",
    ast.SetComp: "sets: use a tuple",
    ast.Lambda: "inner functions: define the helper outside the kernel",
    ast.JoinedStr: "strings that are formatted as it runs: use a plain string",
    ast.Yield: "yield: write results to out",
}
_ADVICE = {
    "print": "kernels print and stop only under plain Python: call it with target='reference'",
    "breakpoint": "kernels print and stop only under plain Python: call it with target='reference'",
    "complex": "kernels have no complex numbers: keep the real and imaginary parts in two floats",
    "prange": "kernels have no prange: loop over anylane.grid, whose iterations run in parallel",
    "ndindex": "kernels have no ndindex: loop over anylane.grid, whose iterations run in parallel",
}


@dataclass(frozen=True)
class Method:
    name: str
    translation: Callable[..., Any]


@dataclass(frozen=True)
class Location:
    """The function that is being translated."""

    function: Any
    is_users: bool  # The library's lines are reported as the line that called it.


class ExpressionTranslator:
    def __init__(self, emit: Emitter, sources: Sources, watched: Watched) -> None:
        self.emit, self.flow, self.sources, self._watched = emit, ControlFlow(emit), sources, watched
        self.calls: list[Location] = []
        self.is_in_grid = False
        self.assigned_name = "an array"  # that the current statement assigns to
        self._tables: dict[int, tuple[np.ndarray, View]] = {}

    def inline(self, function: Any, *args: Any, **named: Any) -> Any:
        raise NotImplementedError

    def point_at(self, node: ast.expr | ast.stmt) -> None:
        if self.calls[-1].is_users:
            text = ast.unparse(node).partition("\n")[0]
            self.emit.place = Place(self.sources.file(self.calls[-1].function), node.lineno, text)

    def lift(self, thing: Any, name: str) -> Any:
        """Returns what a Python object stands for in a kernel."""
        if type_ := Type.of(thing):
            if not type_.is_weak:
                self.emit.name_dtype(type_.dtype)
            return self.emit.scalar(thing.item() if isinstance(thing, np.generic) else thing, type_)
        if isinstance(thing, tuple | list):
            if len(thing) > _MAX_TUPLE_ITEMS:
                raise Refusal(f"{name} has more than {_MAX_TUPLE_ITEMS} items: make it a NumPy array")
            items = tuple(self.lift(item, name) for item in thing)
            return type(thing)(*items) if hasattr(thing, "_fields") else items
        if isinstance(thing, range):
            return Range(*(self.emit.scalar(each) for each in (thing.start, thing.stop, thing.step)))
        if isinstance(thing, np.ndarray) and thing.dtype.name in DTYPES:
            self.emit.name_dtype(thing.dtype.name)
            if id(thing) not in self._tables:
                self._tables[id(thing)] = thing, indexing.table(self.emit, name, thing, Type(thing.dtype.name))
            return self._tables[id(thing)][1]
        if isinstance(thing, complex | np.complexfloating):
            raise Refusal(_ADVICE["complex"])
        if thing is None or thing is Ellipsis or callable(thing) or isinstance(thing, str | ModuleType | np.dtype):
            return thing
        raise Refusal(f"{name} is a {type(thing).__name__}: a kernel can use numbers, tuples, arrays and functions")

    def evaluate(self, node: ast.expr) -> Any:
        method = getattr(self, f"_{type(node).__name__.lower()}", None)
        if method is None:
            raise Refusal(f"kernels have no {_INSTEAD.get(type(node), 'such expression: use loops and arithmetic')}")
        return method(node)

    def condition(self, node: ast.expr) -> Scalar:
        return self._truth(self.evaluate(node))

    def _truth(self, thing: Any) -> Scalar:
        if thing is None or isinstance(thing, str | tuple):
            return self.emit.scalar(bool(thing))
        return arithmetic.truth(self.emit, require_scalar(thing))

    def _constant(self, node: ast.Constant) -> Any:
        return self.lift(node.value, repr(node.value))

    def _outer(self, owner: FunctionType | ModuleType, name: str) -> Any:
        if self.calls[-1].is_users:
            return self._watched.read(owner, name)
        return getattr(owner, name) if isinstance(owner, ModuleType) else outer_variable(owner, name)

    def _name(self, node: ast.Name) -> Any:
        function = self.calls[-1].function
        if node.id in function.__code__.co_varnames or node.id in function.__code__.co_cellvars:
            thing = self.emit.scope.names.get(node.id, Unusable("is read before it is assigned"))
            if isinstance(thing, Unusable):
                raise Refusal(f"{node.id} {thing.reason}")
            is_number = isinstance(thing, View) and thing.array.kind == "input" and not thing.array.shape
            return indexing.subscript(self.emit, thing, ()) if is_number else thing
        if (thing := self._outer(function, node.id)) is MISSING:
            raise Refusal(f"the name {node.id} is not defined")
        return self.lift(thing, node.id)

    def _namedexpr(self, node: ast.NamedExpr) -> Any:
        thing = self.evaluate(node.value)
        self.emit.scope.names[node.target.id] = thing
        return thing

    def _items(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        items: list[Any] = []
        for node in nodes:
            is_starred = isinstance(node, ast.Starred)
            thing = self.evaluate(node.value if isinstance(node, ast.Starred) else node)
            items += indexing.items_of(self.emit, thing) if is_starred else [thing]
        return tuple(items)

    def _tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        return self._items(node.elts)

    _list = _tuple

    def _slice(self, node: ast.Slice) -> slice:
        return slice(*(end and self.evaluate(end) for end in (node.lower, node.upper, node.step)))

    def _attribute(self, node: ast.Attribute) -> Any:
        owner, name = self.evaluate(node.value), node.attr
        if isinstance(owner, ModuleType):
            if (thing := self._outer(owner, name)) is MISSING:
                raise Refusal(f"{owner.__name__} has no {name}")
            return self.lift(thing, name)
        if isinstance(owner, View | Scalar) and name == "dtype":
            return np.dtype(owner.type.dtype)
        if isinstance(owner, View) and name in ("shape", "ndim", "size"):
            multiply = functools.partial(arithmetic.binary, self.emit, "multiply")
            size = functools.reduce(multiply, owner.shape, self.emit.scalar(1))
            return {"shape": owner.shape, "ndim": self.emit.scalar(len(owner.shape)), "size": size}[name]
        if isinstance(owner, np.dtype) and name == "type":
            return owner.type
        if name in getattr(owner, "_fields", ()):
            return getattr(owner, name)
        if isinstance(owner, np.iinfo | np.finfo) and hasattr(owner, name):
            return self.lift(getattr(owner, name), name)
        if isinstance(owner, Scalar) and name == "astype":
            return Method(name, lambda dtype: to_type(allocation.element_type(self.emit, dtype), self.emit, owner))
        if isinstance(owner, View) and name == "sort" and owner.array.kind == "local" and len(owner.shape) == 1:
            return Method(name, lambda: self.inline(library.sort, owner))
        if isinstance(owner, View):
            raise Refusal(f"arrays in a kernel have shape, ndim, size and dtype, but no {name}: loop over the elements")
        raise Refusal(f"{describe(owner)} has no {name} in a kernel: convert with a type, as in np.float32(x)")

    def read(self, owner: Any, key: Any, node: ast.Subscript) -> Any:
        outer = self.emit.place
        self.point_at(node)
        if isinstance(owner, tuple):
            thing = indexing.tuple_item(self.emit, owner, key)
        elif isinstance(owner, View):
            thing = indexing.subscript(self.emit, owner, key)
        else:
            raise Refusal(f"only arrays and tuples can be indexed, and this is {describe(owner)}")
        self.emit.place = outer
        return thing

    def _subscript(self, node: ast.Subscript) -> Any:
        return self.read(self.evaluate(node.value), self.evaluate(node.slice), node)

    def combine(self, operator: ast.operator, a: Any, b: Any) -> Any:
        if isinstance(operator, ast.Add) and isinstance(a, tuple) and isinstance(b, tuple):
            return (*a, *b)
        if isinstance(operator, ast.Mult) and isinstance(a, tuple):
            raise Refusal("kernels have no lists that change: use np.zeros(size, dtype)")
        if isinstance(operator, ast.MatMult):
            raise Refusal("kernels have no @: sum the products in a loop")
        return arithmetic.binary(self.emit, BINARY_OPERATORS[type(operator)], require_scalar(a), require_scalar(b))

    def _binop(self, node: ast.BinOp) -> Any:
        return self.combine(node.op, self.evaluate(node.left), self.evaluate(node.right))

    def _unaryop(self, node: ast.UnaryOp) -> Scalar:
        if isinstance(node.op, ast.Not):
            return arithmetic.negate_truth(self.emit, self.condition(node.operand))
        operand = require_scalar(self.evaluate(node.operand))
        if isinstance(node.op, ast.UAdd):
            return operand
        return (arithmetic.negative if isinstance(node.op, ast.USub) else arithmetic.invert)(self.emit, operand)

    def _short_circuit(self, is_and: bool, first: Any, rest: Any) -> Any:
        """Returns `first and rest()`, or `first or rest()`."""
        is_bool = isinstance(first, Scalar) and first.type.kind == "b"
        settled = self.emit.scalar(not is_and, first.type) if is_bool else first
        arms = (rest, lambda: settled) if is_and else (lambda: settled, rest)
        return self._usable(self.flow.branch(self._truth(first), *arms))

    def _usable(self, thing: Any) -> Any:
        if isinstance(thing, Unusable):
            raise Refusal(f"the result {thing.reason}")
        return thing

    def _boolop(self, node: ast.BoolOp, start: int = 0) -> Any:
        first = self.evaluate(node.values[start])
        if start == len(node.values) - 1:
            return first
        return self._short_circuit(isinstance(node.op, ast.And), first, lambda: self._boolop(node, start + 1))

    def _ifexp(self, node: ast.IfExp) -> Any:
        arms = (functools.partial(self.evaluate, arm) for arm in (node.body, node.orelse))
        return self._usable(self.flow.branch(self.condition(node.test), *arms))

    def _compare(self, node: ast.Compare, start: int = 0, left: Any = None) -> Any:
        left = left if start else self.evaluate(node.left)
        right = self.evaluate(node.comparators[start])
        result = self._relation(node.ops[start], left, right)
        if start == len(node.ops) - 1:
            return result
        return self._short_circuit(True, result, lambda: self._compare(node, start + 1, right))

    def _relation(self, operator: ast.cmpop, a: Any, b: Any) -> Scalar:
        emit, kind = self.emit, type(operator)
        if kind in (ast.Is, ast.IsNot):
            if a is not None and b is not None:
                raise Refusal("`is` compares only with None in a kernel: use ==")
            return emit.scalar((a is b) == (kind is ast.Is))
        are_numbers = isinstance(a, Scalar) and isinstance(b, Scalar)
        if kind in (ast.In, ast.NotIn) or (kind in (ast.Eq, ast.NotEq) and not are_numbers):
            result = emit.scalar(False)
            for item in indexing.items_of(emit, b) if kind in (ast.In, ast.NotIn) else [b]:
                result = self._short_circuit(False, result, functools.partial(self._equal, a, item))
            result = arithmetic.convert(emit, result, PYTHON_TYPES[bool])
            return result if kind in (ast.In, ast.Eq) else arithmetic.negate_truth(emit, result)
        a, b = require_scalar(a), require_scalar(b)
        if kind in _SWAPPED:
            return arithmetic.compare(emit, _SWAPPED[kind], b, a)
        return arithmetic.compare(emit, _COMPARISONS[kind], a, b)

    def _equal(self, a: Any, b: Any) -> Scalar:
        if isinstance(a, tuple) and isinstance(b, tuple):
            result = self.emit.scalar(len(a) == len(b))
            for pair in zip(a, b):
                result = self._short_circuit(True, result, functools.partial(self._equal, *pair))
            return result
        if any(each is None or isinstance(each, str | np.dtype | type) for each in (a, b)):
            return self.emit.scalar(not isinstance(a, Scalar) and not isinstance(b, Scalar) and bool(a == b))
        return arithmetic.compare(self.emit, "equal", require_scalar(a), require_scalar(b))

    def _translation_of(self, function: Any) -> Callable[..., Any] | None:
        """Returns how to translate a call of one of Python's or NumPy's functions."""
        if isinstance(function, Method):
            return function.translation
        if isinstance(function, type) and issubclass(function, np.generic) and np.dtype(function).name in DTYPES:
            return functools.partial(to_type, Type(np.dtype(function).name), self.emit)
        if not callable(function):
            return None
        if function in allocation.TRANSLATIONS:
            is_local = self.is_in_grid or self.flow.depth > 0
            allocator = allocation.Allocator(self.emit, self.assigned_name, is_local)
            return functools.partial(allocation.TRANSLATIONS[function], allocator)
        return functools.partial(TRANSLATIONS[function], self.emit) if function in TRANSLATIONS else None

    def _call(self, node: ast.Call) -> Any:
        function = self.evaluate(node.func)
        name = getattr(function, "__name__", None) or getattr(function, "name", describe(function))
        helper = plain_function(function)
        if name in _ADVICE and (not helper or name == "prange"):
            raise Refusal(_ADVICE[name])
        args = self._items(node.args)
        if any(keyword.arg is None for keyword in node.keywords):
            raise Refusal("kernels have no **: name each argument")
        named = {str(keyword.arg): self.evaluate(keyword.value) for keyword in node.keywords}
        if translation := self._translation_of(function):
            try:
                inspect.signature(translation).bind(*args, **named)
            except TypeError as error:
                raise Refusal(f"{name} in a kernel: {error}") from None
            return translation(*args, **named)
        package = str(helper and helper.__module__).partition(".")[0]
        if helper and (package not in _FOREIGN_PACKAGES or helper.__module__ == library.__name__):
            return self.inline(helper, *args, **named)
        raise Refusal(f"a kernel cannot call {name}: write it as a helper function, with loops and math")
