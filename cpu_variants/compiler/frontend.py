"""Python to unoptimised LLVM IR, through numba. Every use of numba's internals is in this module.

numba compiles its own kind of helper for the host, which would put the wrong instructions in another variant's object.
So each function is copied first, and in the copy every op and every plain Python function that it names is replaced
by a callable of ours. Nothing is registered with numba for the user's own functions or types.

The IR is the same for every variant, and is made once: ops that differ between them are calls, defined afterwards.
"""

import builtins
import functools
import importlib
import inspect
import itertools
import types as python_types
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import codegen, compiler, compiler_lock, cpu, errors, imputils, typed_passes, types, untyped_passes
from numba.core.compiler_machinery import PassManager
from numba.core.typing import context as typing_context, templates
from numba.extending import models, register_model

from ..optional_features import extended_variant
from ..runtime.abi import DOUBLE, FLOAT, INT, SCRATCH_BASE, Kind, Parameter, Record
from ..simd.ops import Pattern
from ..simd.python_functions import FUNCTION_DEFINITIONS, OPERATOR_DEFINITIONS, POWER, Definition
from ..variants import VARIANTS, Variant
from .emitter import I8, I32, I64, Emitter, Value, llvm_type
from .lowering.registry import OPERATORS, OPS, PER_VARIANT, Lowering
from .overloads import choose_overload

_TYPINGS, _LOWERINGS = templates.Registry(), imputils.Registry()
_OVERRIDES = templates.Registry()  # These typings are tried before numba's own.
_ANY_VARIANT = VARIANTS["avx2"]  # for types, and for the ops on which all variants agree
_BASICS = (
    "numba.core.typing.builtins",
    "numba.core.typing.collections",
    *(f"numba.cpython.{name}" for name in ("builtins", "iterators", "numbers", "rangeobj", "tupleobj")),
)


class _MemoizedFunction(types.Function):
    """A function type that remembers its resolutions. numba would rate every signature at each use of `a + b`."""

    def __init__(self, candidates: Any) -> None:
        super().__init__(candidates)
        self.known: dict[tuple[Any, ...], Any] = {}

    def get_call_type(self, context: Any, args: Sequence[Any], kws: Any) -> Any:
        key = (*args, *dict(kws).items())
        if key not in self.known:
            self.known[key] = super().get_call_type(context, args, kws)
        return self.known[key]


class _TypingContext(typing_context.BaseContext):
    """Types scalars, tuples and ranges, without the NumPy and SciPy support that takes numba a second to load."""

    def __init__(self) -> None:
        super().__init__()
        for module in _BASICS:
            importlib.import_module(module)

        def basic(template: Any) -> bool:  # an overload would be compiled for the host
            module = template.__module__.replace(".old_", ".")  # as some releases of numba name them
            return module in _BASICS or issubclass(template, templates.ConcreteTemplate)

        everything, chosen = templates.builtin_registry, templates.Registry()
        chosen.functions += filter(basic, everything.functions)
        chosen.attributes += filter(basic, everything.attributes)
        chosen.globals += [(v, t) for v, t in everything.globals if all(map(basic, getattr(t, "templates", ())))]
        chosen.globals = [(v, t) for v, t in chosen.globals if v is not bool] + [(bool, _Callee(bool))]
        self.install_registry(_OVERRIDES)
        self.install_registry(chosen)
        self.install_registry(_TYPINGS)
        for value, kind in list(self._globals.items()):
            if type(kind) is types.Function:
                self._globals[value] = _MemoizedFunction(self._globals.pop(value).templates)

    def refresh(self) -> None:
        pass


class _TargetContext(cpu.CPUContext):
    def load_additional_registries(self) -> None:
        self.install_registry(_LOWERINGS)

    def post_lowering(self, module: Any, library: Any) -> None:
        """Does nothing, where numba would link its memory manager."""


@functools.cache
def _context() -> Any:
    return _TargetContext(_TypingContext())


class _Pipeline(compiler.CompilerBase):
    """The passes that a kernel needs, which are a third of numba's."""

    def define_pipelines(self) -> list[Any]:
        passes = PassManager("anylane")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.DeadBranchPrune,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(step)
        passes.finalize()
        return [passes]


class _Native(types.Type):
    """The numba type of a vector or a pointer."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        name = f"{kind.dtype}x{kind.lanes}" if kind.lanes else kind.dtype
        super().__init__(f"{name}*" if kind.pointer else name)


@register_model(_Native)
class _NativeModel(models.PrimitiveModel):
    def __init__(self, manager: Any, native: _Native) -> None:
        super().__init__(manager, native, llvm_type(native.kind))


class _Constant(types.Dummy):
    """The numba type of a Python object that is known when compiling, and takes no space at run time."""

    def __init__(self, value: Any) -> None:
        self.value = value
        super().__init__(getattr(value, "__name__", None) or repr(value))

    @property
    def key(self) -> Any:
        return self.value


class _Callee(_Constant, types.Callable):
    """The numba type of an op, a helper function, or one of Python's mathematical functions."""

    def get_call_type(self, context: Any, args: Sequence[Any], kws: Any) -> Any:
        if kws:
            raise errors.TypingError(f"{self.name}: kernels pass arguments by position")
        if self.value in OPS:
            args = _op_argument_types(OPS[self.value], args)
            result = _op_result_type(OPS[self.value], args)
        elif self.value in FUNCTION_DEFINITIONS:
            args = tuple(types.unliteral(arg) for arg in args)
            result = _definition_result_type(self.name, FUNCTION_DEFINITIONS[self.value], args)
        else:
            args = tuple(types.unliteral(arg) for arg in args)
            result = _compile(self.value, args).signature.return_type
        return templates.signature(result, *args, recvr=self)

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, sig: Any) -> Any:
        return _Callee


for _opaque in (_Constant, _Callee, _MemoizedFunction):
    register_model(_opaque)(models.OpaqueModel)


def _numba_type(parameter: Parameter) -> Any:
    if isinstance(parameter, Record):
        return types.BaseTuple.from_types([_numba_type(field) for field in parameter.fields], parameter.cls)
    if parameter.lanes or parameter.pointer:
        return _Native(parameter)
    return types.boolean if parameter.dtype == "bool" else getattr(types, parameter.dtype)


def _kind(numba_type: Any) -> Kind:
    if isinstance(numba_type, _Native):
        return numba_type.kind
    if isinstance(numba_type, (types.Number, types.Boolean)):
        return Kind(types.unliteral(numba_type).name)
    raise errors.TypingError(f"expected a number, a vector or a pointer, got {numba_type}")


@functools.cache
def _run_time_flags(lowering: Lowering) -> tuple[bool, ...]:
    return tuple(parameter.annotation is Value for parameter in inspect.signature(lowering).parameters.values())[1:]


def _op_argument_types(lowering: Lowering, args: Sequence[Any]) -> tuple[Any, ...]:
    flags = _run_time_flags(lowering)
    if len(args) != len(flags):
        raise errors.TypingError(f"{lowering.__name__} takes {len(flags)} arguments, got {len(args)}")
    return tuple(types.unliteral(arg) if at_run_time else arg for arg, at_run_time in zip(args, flags))


def _constant(numba_type: Any) -> Any:
    if isinstance(numba_type, _Constant):
        return numba_type.value
    if isinstance(numba_type, types.NumberClass):
        return numba_type.instance_type.name
    if isinstance(numba_type, types.IntegerLiteral):
        return numba_type.literal_value
    raise errors.TypingError(f"expected a constant, got a variable of type {numba_type}")


def _emit(lowering: Lowering, emitter: Emitter, args: Sequence[Any], values: Sequence[Any]) -> Value | None:
    arguments = [
        Value(value, _kind(arg)) if at_run_time else _constant(arg)
        for arg, value, at_run_time in zip(args, values, _run_time_flags(lowering))
    ]
    return lowering(emitter, *arguments)


@functools.cache
def _op_result_type(lowering: Lowering, args: tuple[Any, ...]) -> Any:
    parameters = [llvm_type(_kind(arg)) if flag else I8 for arg, flag in zip(args, _run_time_flags(lowering))]
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), parameters), "trial")
    emitter = Emitter(ir.IRBuilder(function.append_basic_block()), _ANY_VARIANT)
    try:
        result = _emit(lowering, emitter, args, function.args)
    except TypeError as error:
        raise errors.TypingError(f"{lowering.__name__}: {error}") from None
    return types.none if result is None else _numba_type(result.kind)


def _declare_op(module: Any, lowering: Lowering, args: tuple[Any, ...]) -> Any:
    """Declares the function that stands for an op until the variant is known."""
    name, result = ".".join(["anylane", lowering.__name__, *map(str, args)]), _op_result_type(lowering, args)
    parameters = [llvm_type(_kind(arg)) for arg, flag in zip(args, _run_time_flags(lowering)) if flag]
    kind = ir.FunctionType(ir.VoidType() if result is types.none else llvm_type(_kind(result)), parameters)
    return module.globals.get(name) or ir.Function(module, kind, name)


@functools.cache
def _define_op(lowering: Lowering, args: tuple[Any, ...], variant_name: str, needs: tuple[str, ...]) -> str:
    """Returns an IR module that defines that function for one variant, with some optional features."""
    function = _declare_op(ir.Module(), lowering, args)
    function.attributes.add("alwaysinline")
    emitter = Emitter(ir.IRBuilder(function.append_basic_block()), extended_variant(variant_name, needs))
    given = iter(function.args)
    result = _emit(lowering, emitter, args, [next(given) if flag else None for flag in _run_time_flags(lowering)])
    emitter.builder.ret_void() if result is None else emitter.builder.ret(result.ir)
    return str(function.module)


def _lower(lowering: Lowering, context: Any, builder: Any, args: Any, values: Any) -> Any:
    if lowering not in PER_VARIANT:
        result = _emit(lowering, Emitter(builder, _ANY_VARIANT), args, values)
        return context.get_dummy_value() if result is None else result.ir
    context.active_code_library.ops_used[lowering, tuple(args)] = None
    given = [value for value, flag in zip(values, _run_time_flags(lowering)) if flag]
    call = builder.call(_declare_op(builder.module, lowering, tuple(args)), given)
    return context.get_dummy_value() if call.type == ir.VoidType() else call


@_LOWERINGS.lower(_Callee, types.VarArg(types.Any))
def _lower_call(context: Any, builder: Any, sig: Any, values: Sequence[Any]) -> Any:
    callee, args = sig.args[0], sig.args[1:]
    values = values[len(values) - len(args) :]  # numba does not always pass the callee itself
    if callee.value in OPS:
        return _lower(OPS[callee.value], context, builder, args, values)
    if callee.value in FUNCTION_DEFINITIONS:
        return _lower_definition(FUNCTION_DEFINITIONS[callee.value], context, builder, args, values)
    return _call_helper(_compile(callee.value, args), context, builder, values)


def _call_helper(helper: Any, context: Any, builder: Any, values: Sequence[Any]) -> Any:
    context.active_code_library.add_linking_library(helper.library)
    return context.call_internal_no_propagate(builder, helper.fndesc, helper.signature, values)[1]


def _definition_result_type(name: str, definition: Definition, args: Sequence[Any]) -> Any:
    try:
        overload = choose_overload(definition, [_kind(arg) for arg in args])
    except TypeError as error:
        raise errors.TypingError(f"{name}: {error}") from None
    helper = _compile(overload.helper, tuple(map(_numba_type, overload.parameters)))
    return _numba_type(overload.result(_kind(helper.signature.return_type)))


def _lower_definition(definition: Definition, context: Any, builder: Any, args: Any, values: Any) -> Any:
    emitter, kinds = Emitter(builder, _ANY_VARIANT), [_kind(arg) for arg in args]
    overload, converted = choose_overload(definition, kinds), []
    for value, operand, parameter in zip(map(Value, values, kinds), overload.operands, overload.parameters):
        is_splat = operand.lanes and not value.kind.lanes
        value = emitter.splat(value, operand) if is_splat else value
        converted.append(emitter.convert(value, parameter.dtype).ir)
    helper = _compile(overload.helper, tuple(map(_numba_type, overload.parameters)))
    result = Value(_call_helper(helper, context, builder, converted), _kind(helper.signature.return_type))
    return emitter.convert(result, overload.result(result.kind).dtype).ir


def _register_defined_operator(function: Callable[..., Any], definition: Definition) -> None:
    """Takes `**`, `%` or `//` over from numba, which keeps only the division of scalar integers."""

    @_OVERRIDES.register_global(function)
    class Template(templates.AbstractTemplate):
        def generic(self, args: Sequence[Any], kws: Any) -> Any:
            if not all(isinstance(arg, (_Native, types.Number, types.Boolean)) for arg in args):
                return None
            if definition is not POWER and not any(isinstance(arg, (_Native, types.Float)) for arg in args):
                return None
            args = [arg if isinstance(arg, (_Native, types.Float)) else types.int64 for arg in args]
            return templates.signature(_definition_result_type(function.__name__, definition, args), *args)

    def lower(context: Any, builder: Any, sig: Any, values: Sequence[Any]) -> Any:
        return _lower_definition(definition, context, builder, sig.args, values)

    # These signatures are more specific than numba's, and so win.
    for pair in itertools.product((_Native, types.float32, types.float64, types.int64), repeat=2):
        if definition is POWER or pair != (types.int64, types.int64):
            _LOWERINGS.lower(function, *pair)(lower)


def _register_operator(function: Callable[..., Any], lowering: Lowering) -> None:
    @_TYPINGS.register_global(function)
    class Template(templates.AbstractTemplate):
        def generic(self, args: Sequence[Any], kws: Any) -> Any:
            if not any(isinstance(arg, _Native) for arg in args[:2]):
                return None
            args = _op_argument_types(lowering, args)
            return templates.signature(_op_result_type(lowering, args), *args)

    def lower(context: Any, builder: Any, sig: Any, values: Sequence[Any]) -> Any:
        return _lower(lowering, context, builder, sig.args, values)

    rest = (types.Any,) * (len(_run_time_flags(lowering)) - 1)
    _LOWERINGS.lower(function, _Native, *rest)(lower)
    _LOWERINGS.lower(function, types.Number, _Native)(lower)


for _function, _lowering in OPERATORS.items():
    _register_operator(_function, _lowering)
for _function, _definition in OPERATOR_DEFINITIONS.items():
    _register_defined_operator(_function, _definition)


class _Library(codegen.CPUCodeLibrary):
    """Collects IR text. numba's own library would optimise and generate code for every helper separately."""

    def __init__(self) -> None:
        super().__init__(_context().codegen(), "anylane")
        self.modules: dict[str, None] = {}
        self.ops_used: dict[tuple[Lowering, tuple[Any, ...]], None] = {}  # that they declare, but do not define

    def add_ir_module(self, module: Any) -> None:
        self.modules[str(module)] = None

    def add_linking_library(self, library: Any) -> None:
        self.modules.update(library.modules)
        self.ops_used.update(library.ops_used)

    def finalize(self) -> None:
        pass


def _wrap_for_numba(value: Any, names: Sequence[str]) -> Any:
    """Returns what a kernel's copy sees in place of an outer variable.

    `names` are those that the kernel uses, and so the attributes that it may take from a module.
    """
    value = getattr(value, "py_func", value)  # a helper that its author gave to numba.njit
    if isinstance(value, python_types.ModuleType):
        module = python_types.ModuleType(value.__name__)
        for name in set(names) & set(vars(value)):
            setattr(module, name, _wrap_for_numba(vars(value)[name], [other for other in names if other != name]))
        return module
    if isinstance(value, Pattern):
        return python_types.SimpleNamespace(_numba_type_=_Constant(value))
    is_lowered_here = callable(value) and value is not bool and (value in OPS or value in FUNCTION_DEFINITIONS)
    if is_lowered_here or isinstance(value, python_types.FunctionType):
        return python_types.SimpleNamespace(_numba_type_=_Callee(value))
    return value


@functools.cache
def _compile(function: Any, args: tuple[Any, ...]) -> Any:
    """Compiles a function for these argument types, as far as unoptimised IR."""
    scope, used = {**vars(builtins), **function.__globals__}, function.__code__.co_names
    names = {name: _wrap_for_numba(scope[name], used) for name in used if name in scope}
    cells = tuple(
        python_types.CellType(_wrap_for_numba(cell.cell_contents, used)) for cell in function.__closure__ or ()
    )
    copy = python_types.FunctionType(function.__code__, {**names, "__name__": function.__module__}, None, None, cells)

    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.nrt, flags.error_model = False, "numpy"
    return _Pipeline(_context().typing_context, _context(), _Library(), args, None, flags, {}).compile_extra(copy)


def _unpack(context: Any, builder: Any, entry: Any, parameter: Parameter, next_word: Callable[[], Any]) -> Any:
    """Emits the loads that rebuild one parameter from the argument words."""
    if isinstance(parameter, Record):
        fields = [_unpack(context, builder, entry, field, next_word) for field in parameter.fields]
        return context.make_tuple(builder, _numba_type(parameter), fields)
    word = next_word()
    if parameter == FLOAT:
        return builder.bitcast(builder.trunc(word, I32), ir.FloatType())
    if parameter == DOUBLE:
        return builder.bitcast(word, ir.DoubleType())
    if parameter == INT:
        return word
    _, bases, scratch, _, _ = entry.args
    in_scratch = builder.icmp_signed("==", word, I64(SCRATCH_BASE))
    listed = builder.load(builder.gep(bases, [builder.select(in_scratch, I64(0), word)]))
    address = builder.gep(builder.select(in_scratch, scratch, listed), [next_word()])
    return builder.bitcast(address, llvm_type(parameter))


@compiler_lock.global_compiler_lock
def translate(function: Any, parameters: Sequence[Parameter] | None, variant: Variant, symbol: str) -> list[str]:
    """Returns IR modules that together define `symbol`, with the calling convention of `runtime.abi`.

    With no `parameters`, `symbol` is instead a plain C function of int64 arguments.
    """
    module, function = ir.Module(), getattr(function, "py_func", function)
    if parameters is None:
        count = function.__code__.co_argcount
        entry = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64] * count), symbol)
    else:
        count, byte_pointer = 2, I8.as_pointer()
        convention = [I64.as_pointer(), byte_pointer.as_pointer(), byte_pointer, I64, I64]
        entry = ir.Function(module, ir.FunctionType(ir.VoidType(), convention), symbol)
    body = _compile(function, tuple(map(_numba_type, [INT] * count + list(parameters or ()))))

    context, builder = body.target_context, ir.IRBuilder(entry.append_basic_block())
    words = (builder.load(builder.gep(entry.args[0], [I64(index)])) for index in range(1 << 16))
    unpacked = [_unpack(context, builder, entry, parameter, words.__next__) for parameter in parameters or ()]
    context.call_internal_no_propagate(builder, body.fndesc, body.signature, [*entry.args[-count:], *unpacked])
    builder.ret_void()
    definitions = (_define_op(*op, variant.name, variant.optional_features) for op in body.library.ops_used)
    return [str(module), *body.library.modules, *definitions]
