"""Choosing a variant from what py-cpuinfo and LLVM say, and going on when py-cpuinfo fails."""

import json

import pytest
from anylane.cpu_variants.variants import VARIANTS

import anylane as al
from anylane._hardware.cpu import Cpu, Source
from support.machine import python

SSSE3 = {"sse", "sse2", "sse3", "ssse3"}
SSE4 = SSSE3 | {"sse4.1", "sse4.2", "popcnt"}
AVX2 = SSE4 | {"avx", "avx2", "fma", "f16c"}
AVX512 = AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}


def machine(cpuinfo, llvm):
    return Cpu("x86_64", Source("haswell", tuple(llvm)), Source("Intel Core i7-4770 (Haswell)", tuple(cpuinfo)))


@pytest.mark.parametrize(
    ("features", "best", "refused", "missing"),
    [
        (AVX2 - {"fma"}, "sse4", "avx2", ("fma",)),
        (AVX2 - {"avx2"}, "sse4", "avx2", ("avx2",)),
        (SSE4 | {"avx"}, "sse4", "avx2", ("avx2", "fma")),
        (AVX512 - {"avx512bw"}, "avx2", "avx512", ("avx512bw",)),
        (SSSE3, "sse2", "sse4", ("sse4.1", "sse4.2", "popcnt")),
        (AVX512, "avx512", "neon", ("aarch64",)),
    ],
)
def test_either_source_can_rule_a_variant_out(features, best, refused, missing):
    for cpu in (machine(features, features), machine(features, AVX512), machine(AVX512, features)):
        assert cpu.usable()[0] == best
        assert cpu.support(VARIANTS[refused]).missing == missing


def test_avx_that_the_os_has_not_enabled():
    cpu = machine(AVX2, SSE4)
    assert cpu.usable() == ["sse4", "sse2"]
    assert "lacks avx, avx2, fma (py-cpuinfo lists more than the OS" in cpu.support(VARIANTS["avx2"]).reason


@pytest.mark.parametrize("spelling", [{"pni", "sse4_1", "sse4_2", "avx"}, {"SSE3", "SSE4.1", "SSE4.2", "AVX1.0"}])
def test_spellings(spelling):
    assert machine(AVX2 - {"sse3", "sse4.1", "sse4.2", "avx"} | spelling, AVX2).usable()[0] == "avx2"


def test_other_architectures():
    nothing = Source(problem="py-cpuinfo raised")
    assert Cpu("aarch64", Source(), nothing).usable() == ["neon"]
    assert Cpu("32-bit x86_64", Source(features=tuple(AVX2)), nothing).usable() == []


WORK_THEN_DIAGNOSE = """
    import numpy as np, anylane as al
    from anylane._hardware import cpu
    from anylane._commands import diagnose
    cpu.CPUINFO_TIMEOUT = 2
    assert al.resize(np.uint8([[0, 12]]), (1, 4)).tolist() == [[0, 3, 9, 12]]
    diagnose.main(["--json"])
"""


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("raise Exception('only works on X86')", "raised Exception: only works on X86"),
        ("def get_cpu_info(): return {}", "reported no features"),
        ("import threading\ndef get_cpu_info(): threading.Event().wait()", "hung"),
        ("import os\nos.abort()", "crashed"),
    ],
)
@pytest.mark.slow
def test_a_broken_py_cpuinfo_costs_nothing(tmp_path, source, why):
    (tmp_path / "cpuinfo.py").write_text(source)
    report = json.loads(python(WORK_THEN_DIAGNOSE, first_on_path=[tmp_path], cwd=tmp_path).stdout)
    assert report["selected"] == al.current_target()
    assert why in report["features"]["py-cpuinfo"]["problem"]


def test_the_windows_registry_alone_is_no_opinion(monkeypatch):
    from anylane._hardware import child, cpu

    monkeypatch.setattr(child, "ask", lambda *_: ["Some CPU", ["mmx", "sse", "sse2"]])
    monkeypatch.setattr(cpu.sys, "platform", "win32")
    assert "CPUID" in cpu.ask_cpuinfo().problem


def test_py_cpuinfo_is_heeded_and_remembered(tmp_path):
    calls = tmp_path / "calls"
    (tmp_path / "cpuinfo.py").write_text(
        f"def get_cpu_info():\n    open({str(calls)!r}, 'a').write('x')\n    return {{'flags': ['sse', 'sse2']}}"
    )
    for _ in range(2):
        chosen = python("import anylane as al; print(al.current_target())", first_on_path=[tmp_path]).stdout
        assert chosen.strip() in ("sse2", "neon")
    assert calls.read_text() == "x"


def test_a_frozen_application_is_never_relaunched():
    script = f"""
    import sys
    sys.frozen, commands = True, []
    sys.addaudithook(lambda event, args: commands.extend(args[1]) if event == "subprocess.Popen" else None)
    {WORK_THEN_DIAGNOSE}
    assert sys.executable not in commands
    """
    report = json.loads(python(script).stdout)
    assert report["selected"] == al.current_target()
    assert "frozen" in report["features"]["py-cpuinfo"]["problem"]


def test_without_numba_the_reference_runs_after_one_warning():
    script = """
        import sys, warnings
        sys.modules["numba"] = sys.modules["llvmlite"] = None
        import numpy as np, anylane as al
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            print([al.resize(np.uint8([[0, 12]]), (1, n)).tolist() for n in (2, 4)], al.current_target())
        asked_for = al.resize.validate(np.uint8([[0]]), (1, 1), target="cpu")
        print(len(caught), "numba" in str(caught[0].message), bool(asked_for))
    """
    assert python(script).stdout == "[[[0, 12]], [[0, 3, 9, 12]]] reference\n1 True False\n"
