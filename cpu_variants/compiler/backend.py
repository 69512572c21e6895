"""Compiles LLVM IR to an object file that needs nothing outside itself."""

import re
import struct
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm

from ..variants import Variant

_GENERIC_CPU = {"x86_64": "x86-64", "aarch64": "generic"}
_SYSTEMS = {"linux": "unknown-linux-gnu", "win32": "pc-windows-msvc-elf"}  # LLVM's JIT loads no COFF
_MAX_FRAME_BYTES = 128 << 10  # bytes of stack that a kernel may use on Windows: ten times what the largest does


def _machine(variant: Variant, system: str) -> Any:
    triple = f"{variant.architecture}-{_SYSTEMS.get(system) or llvm.get_process_triple().split('-', 1)[1]}"
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=_GENERIC_CPU[variant.architecture],
        features=",".join(f"+{feature}" for feature in variant.features),
        opt=3,
        reloc="pic",
        codemodel="small",
    )


def _disable_runtime_unrolling(text: str) -> str:
    """Lets only loops of constant length be unrolled. Unrolling others makes long code that is no faster."""
    marked = re.sub(r"(?m)^  br label .*", r"\g<0>, !llvm.loop !1000000", text)
    return f'{marked}\n!1000000 = distinct !{{!1000000, !{{!"llvm.loop.unroll.runtime.disable"}}}}\n'


def _stack_probe() -> str:
    """Returns the IR of a stack probe that needs no register. Windows grows a stack only page by page."""
    touches = (
        f"%{n} = getelementptr i8, i8* %frame, i64 {_MAX_FRAME_BYTES - 1 - 4096 * n}\nstore volatile i8 0, i8* %{n}\n"
        for n in range(_MAX_FRAME_BYTES // 4096)
    )
    return (
        f'define internal void @stack_probe() nounwind noinline optnone "no-stack-arg-probe" {{\nentry:\n'
        f"%frame = alloca i8, i64 {_MAX_FRAME_BYTES}\n{''.join(touches)}ret void\n}}\n"
        "@llvm.used = appending global [1 x i8*] [i8* bitcast (void ()* @stack_probe to i8*)], "
        'section "llvm.metadata"\n'
    )


def _link(modules: Sequence[str], variant: Variant, symbol: str, machine: Any) -> Any:
    # no-builtins keeps loops from becoming calls of memcpy.
    probes = machine.triple.startswith("x86_64-pc-windows")
    attributes = f'nounwind "no-builtins" "no-jump-tables"="true" "tune-cpu"="{variant.tune}"'
    attributes += ' "probe-stack"="stack_probe"' if probes else ' "no-stack-arg-probe"'
    attributes += f' "prefer-vector-width"="{32 * variant.lanes}"'
    linked = None
    for text in map(_disable_runtime_unrolling, modules):
        module = llvm.parse_assembly(re.sub(r"(?m)^(define .*)\n\{", rf"\1 {attributes} {{", text))
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        if linked is None:
            linked = module
        else:
            linked.link_in(module)
    assert linked is not None
    for value in (*linked.functions, *linked.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    if probes:
        probe = llvm.parse_assembly(_stack_probe())
        probe.triple, probe.data_layout = linked.triple, linked.data_layout
        linked.link_in(probe)
    linked.verify()
    return linked


def _undefined_symbols(code: bytes) -> list[str]:
    if not code.startswith(b"\x7fELF"):
        return []
    (table,), (size, count) = struct.unpack_from("<Q", code, 40), struct.unpack_from("<HH", code, 58)
    sections = [struct.unpack_from("<4xI16xQQI", code, table + index * size) for index in range(count)]
    _, start, length, strings = next(section for section in sections if section[0] == 2)  # SHT_SYMTAB
    names = code[sections[strings][1] :]
    symbols = struct.iter_unpack("<I2xH16x", code[start : start + length])
    return [names[name : names.index(0, name)].decode() for name, section in symbols if name and not section]


def assemble(modules: Sequence[str], variant: Variant, symbol: str, system: str) -> bytes:
    """Links, optimises and generates code. Only `symbol` is exported. `system` is as in `sys.platform`."""
    machine = _machine(variant, system)
    module = _link(modules, variant, symbol, machine)
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    # A kernel that uses the vector layer has said what is a vector. One of plain loops leaves that to LLVM.
    options.loop_vectorization = options.slp_vectorization = not any(re.search(r"<\d+ x ", text) for text in modules)
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    code: bytes = machine.emit_object(module)
    # Loading an object with an unresolved symbol aborts the process.
    if undefined := _undefined_symbols(code):
        raise ValueError(f"the kernel is not self-contained: it needs {', '.join(undefined)}")
    return code
