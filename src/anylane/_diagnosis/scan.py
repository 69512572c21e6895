"""Finds the instruction sets in a binary that a CPU lacks."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from .._base.errors import ValidationError
from .._hardware.cpu import Cpu, normalize_feature
from . import binaries

# LLVM's names for the sets that compilers use. The rest are on every x86-64, or run there as no-ops, or are the
# operating system's, or are what data among the code decodes to.
_SETS = """sse3 ssse3 sse4.1 sse4.2 sse4a popcnt cx16 movbe lzcnt bmi bmi2 adx aes pclmul sha rdrnd rdseed avx avx2 fma
    fma4 xop f16c gfni vaes vpclmulqdq avxvnni avxifma avx512f avx512bw avx512cd avx512dq avx512vl avx512vnni avx512bf16
    avx512fp16 avx512vbmi avx512vbmi2 avx512ifma avx512bitalg avx512vpopcntdq avx512vp2intersect amx-tile amx-int8
    amx-bf16"""
_PROGRESS_INTERVAL = 1 << 18  # instructions between two updates of the progress bar


def _decoder() -> Any:
    try:
        import iced_x86
    except ImportError:
        raise ValidationError("disassembly needs the iced-x86 package: pip install iced-x86") from None
    return iced_x86


def _set_names() -> dict[int, str | None]:
    """Returns LLVM's name for each of the decoder's features, or None for one that is not in `_SETS`."""
    ours = {normalize_feature(name): name for name in _SETS.split()}
    features = vars(_decoder().CpuidFeature)
    return {number: ours.get(normalize_feature(name)) for name, number in features.items() if name.isupper()}


def decode_instruction(code: bytes, address: int) -> tuple[str, tuple[str, ...]]:
    """Returns the text of the x86-64 instruction that `code` starts with, and the features that it needs."""
    iced = _decoder()
    instruction, names = iced.Decoder(64, code, ip=address).decode(), _set_names()
    # The decoder's own names serve for the rarer features. Those for generations of CPU are no features.
    others = {number: name.lower() for name, number in vars(iced.CpuidFeature).items() if name.isupper()}
    features = (names[number] or others[number] for number in instruction.cpuid_features())
    return str(instruction), tuple(name for name in features if not name.startswith(("intel", "x64")))


def _instructions(binary: binaries.Binary, progress: Any) -> Iterator[tuple[Any, int]]:
    """Yields the first instruction of each kind, with how many of that kind there are."""
    iced, firsts, counts = _decoder(), {}, Counter[int]()
    for address, code in binary.sections:
        decoder, done = iced.Decoder(64 if binary.architecture == "x86_64" else 32, code, ip=address), 0
        while decoder.can_decode:
            for _, instruction in zip(range(_PROGRESS_INTERVAL), decoder):
                if (kind := instruction.code) not in firsts:
                    firsts[kind] = instruction
                counts[kind] += 1
            progress.update(-done + (done := decoder.position))
    return ((instruction, counts[kind]) for kind, instruction in firsts.items())


def _examine(binary: binaries.Binary, cpu: Cpu, progress: Any) -> dict[str, Any]:
    found: dict[str, Any] = {"name": binary.name, "problem": binary.problem, "lacking": {}, "asks_the_cpu": False}
    if binary.problem:
        return found
    if binary.architecture.removesuffix("_64") not in cpu.architecture.replace("i686", "x86"):
        return found | {"problem": f"it is {binary.architecture} code, and this CPU is {cpu.architecture}"}
    if not binary.architecture.startswith("x86"):
        return found | {"problem": f"it is {binary.architecture} code, and only x86 code is examined"}
    iced, names = _decoder(), _set_names()
    for instruction, count in _instructions(binary, progress):
        found["asks_the_cpu"] |= instruction.mnemonic == iced.Mnemonic.CPUID
        if instruction.mnemonic == iced.Mnemonic.TZCNT:  # compilers use it for `bsf`, which older CPUs take it for
            continue
        for name in map(names.get, instruction.cpuid_features()):
            if name and not cpu.has(name):
                first = {"instructions": 0, "address": instruction.ip, "first": str(instruction)}
                found["lacking"].setdefault(name, first)["instructions"] += count
    return found


def scan_path(path: str, cpu: Cpu) -> dict[str, Any]:
    from tqdm import tqdm

    if cpu.llvm.problem and cpu.cpuinfo.problem:
        raise ValidationError("cannot scan: nothing says what this CPU has. Install llvmlite or py-cpuinfo")
    with tqdm(unit="B", unit_scale=True, desc="scanning", disable=None, leave=False, delay=1) as progress:
        return {"path": path, "binaries": [_examine(binary, cpu, progress) for binary in binaries.find(path)]}
