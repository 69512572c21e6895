"""Turns a trace into one Python function, which checks the guards and computes the result for new inputs."""

import gc
import operator
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from . import structures
from .trace import Guard, Sym, Trace, Untraceable, has_length

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "and_": "&"}
_SIGNS |= {"lshift": "<<", "rshift": ">>", "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_TEMPLATES: dict[Any, str] = {getattr(operator, name): f"{{0}} {sign} {{1}}" for name, sign in _SIGNS.items()}
_TEMPLATES[has_length] = "len({0}) == {1}"
_TEMPLATES |= {operator.getitem: "{0}[{1}]", min: "{1} if {1} < {0} else {0}", max: "{1} if {1} > {0} else {0}"}
_NOT_SEARCHED = (type, types.ModuleType, types.CodeType)


def syms_in(value: Any) -> Iterator[Sym]:
    """Yields the Syms that a value is or holds."""
    if type(value) is Sym:
        yield value
    elif parts := structures.decompose(value):
        for part in parts[1]:
            if type(part) is not int:
                yield from syms_in(part)


def inputs_behind(sym: Sym) -> set[int]:
    """Returns the numbers of a Sym and of all those from which it is computed."""
    found, pending = set(), [sym]
    while pending:
        if (each := pending.pop()).number not in found:
            found.add(each.number)
            pending += syms_in(each.arguments)
    return found


def _refuse_hidden_syms(constants: Iterable[Any]) -> None:
    """Raises if an object that the function would keep holds a Sym, such as a closure over a size."""
    pending, seen = list(constants), set()
    while pending:
        each = pending.pop()
        if type(each) is Sym:
            raise Untraceable("an object that outlives the trace holds a symbolic value", each)
        if id(each) not in seen and not isinstance(each, _NOT_SEARCHED):
            seen.add(id(each))
            is_function = isinstance(each, types.FunctionType)  # whose globals lead to everything
            pending += (each.__closure__, each.__defaults__) if is_function else gc.get_referents(each)


class _Writer:
    """Writes expressions. Whatever is not a number enters them by name, so no text of a user's becomes code."""

    def __init__(self) -> None:
        self.constants: dict[str, Any] = {}
        self.used: dict[int, Sym] = {}

    def expression(self, value: Any) -> str:
        if type(value) is int:
            return f"({value})" if value < 0 else str(value)
        if type(value) is Sym:
            self.used[value.number] = value
            return f"v{value.number}"
        if (parts := structures.decompose(value)) and structures.contains(value, Sym):
            return self.call(*parts)
        self.constants[name := f"c{id(value)}"] = value
        return name

    def call(self, function: Callable[..., Any], arguments: Iterable[Any]) -> str:
        texts = [self.expression(each) for each in arguments]
        if function is structures.make_tuple:
            return f"({', '.join(texts)},)"
        if function is structures.make_list:
            return f"[{', '.join(texts)}]"
        if len(texts) == 2 and function in _TEMPLATES:
            return _TEMPLATES[function].format(*texts)
        return f"{self.expression(function)}({', '.join(texts)})"

    def definition(self, sym: Sym) -> str:
        if sym.function:
            return self.call(sym.function, sym.arguments)
        names = {each.number: self.expression(each) for each in sym.arguments}
        terms = []
        for monomial, coefficient in (sym.terms or {}).items():
            factors = [names[number] for number in monomial]
            terms.append(" * ".join(factors if coefficient == 1 and factors else [str(coefficient), *factors]))
        return " + ".join(terms)


def compile_trace(trace: Trace, result: Any) -> tuple[Callable[..., Any], list[Sym]]:
    """Returns a function that computes `result`, or gives None if a guard fails, and the outer Syms that it uses.

    It takes the values of the trace's inputs, and then those of the outer Syms. It raises what a step raises.
    """
    if trace.has_raised:
        raise Untraceable("an error that depends on a symbolic value was caught")
    writer, inputs = _Writer(), [sym.number for sym in trace.inputs]
    lines = [f"return {writer.expression(result)}"]
    for step in reversed(trace.steps):  # Going backwards finds what is needed.
        if type(step) is Guard:
            condition = writer.call(step.function, step.arguments)
            lines.append(f"if not {condition}: return" if step.expected else f"if {condition}: return")
        elif type(step) is Sym:
            is_needed = writer.used.pop(step.number, None) is not None or step.number in trace.effects
            if is_needed and (step.function or step.arguments):
                lines.append(f"v{step.number} = {writer.definition(step)}")
    _refuse_hidden_syms(writer.constants.values())
    parameters = ", ".join(f"v{number}" for number in (*inputs, *writer.used))
    source = f"def bind({parameters}):\n    " + "\n    ".join(reversed(lines))
    exec(compile(source, "<anylane trace>", "exec"), writer.constants)
    return writer.constants.pop("bind"), list(writer.used.values())
