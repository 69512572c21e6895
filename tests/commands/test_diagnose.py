"""`diagnose-cpu`."""

import json
import os
import re
import struct
import zipfile

import numpy as np
import pytest

import anylane as al
from anylane._commands import diagnose
from anylane._diagnosis import self_test
from anylane._storage import bundles
from support.machine import python, x86_only

MAIN = "from anylane._commands.diagnose import main; raise SystemExit(main())"
ATOM = ["sse", "sse2", "sse3", "ssse3", "movbe"]
# vaddps ymm0, ymm1, ymm2; popcnt eax, eax; tzcnt eax, eax; pshufb xmm0, xmm1; ret
CODE = bytes.fromhex("c5f458c2 f30fb8c0 f30fbcc0 660f3800c1 c3")


def elf(code, machine=62):
    """With a segment and no sections, as after the hardest stripping."""
    header = (
        b"\x7fELF\2\1\1" + bytes(9) + struct.pack("<HHIQQQIHHHHHH", 3, machine, 1, 0, 64, 0, 0, 64, 56, 1, 64, 0, 0)
    )
    return header + struct.pack("<IIQQQQQQ", 1, 5, 120, 0x1000, 0, len(code), len(code), 1) + code


def pe(code):
    optional = struct.pack("<H22xQII16xII44xI", 0x20B, 1 << 32, 0x1000, 0x200, 0x2000, 0x200, 16) + bytes(128)
    section = struct.pack("<8sIIII12xI", b".text", len(code), 0x1000, 0x200, 0x200, 0x60000020)
    head = b"MZ" + bytes(58) + struct.pack("<I4sHH12xHH", 64, b"PE", 0x8664, 1, len(optional), 0x2022)
    return (head + optional + section).ljust(0x200, b"\0") + code.ljust(0x200, b"\0")


@pytest.fixture(scope="module")
def here():
    return json.loads(python(MAIN, "--json").stdout)


@pytest.fixture
def atom(here, tmp_path, monkeypatch):
    """Asks about a saved Atom with an older NumPy."""
    monkeypatch.chdir(tmp_path)
    source = {"name": "Atom\x1b[2J", "features": ATOM, "problem": None}
    saved = here | {"features": {"llvm": source, "py-cpuinfo": source}, "platform": "win32"}
    saved |= {
        "cpu": {"name": source["name"], "architecture": "x86_64"},
        "versions": here["versions"] | {"numpy": "2.3.5"},
    }
    (tmp_path / "atom.json").write_text(json.dumps(saved), "utf-16")
    return lambda *arguments: diagnose.main(["--machine", "atom.json", *arguments])


def test_the_report(here):
    usable = [name for name, state in here["variants"].items() if state["usable"]]
    devices = ["opencl"] * bool(here["opencl"]["devices"]) + ["gles"] * bool(here["gles"]["device"])
    assert [*usable, *devices, "reference"] == al.targets()
    assert all(bool(state["missing"]) != state["usable"] for state in here["variants"].values())
    assert (here["selected"], here["threads"]["used"]) == (al.current_target(), al.get_num_threads())
    assert (here["cache"]["directory"], here["versions"]["numpy"]) == (os.environ["ANYLANE_CACHE_DIR"], np.__version__)
    text = diagnose.as_text(here)
    titles = "Selected CPU Variants Optional Features OpenCL OpenGL Threads Cache Versions"
    assert re.findall(r"(?m)^\w+", text) == titles.split()
    assert re.search(rf"{usable[0]} +usable", text)


@pytest.mark.parametrize(
    ("module", "source", "advice"),
    [
        ("numpy", "import os; os.kill(os.getpid(), 4)", "numpy<2.4"),
        ("numpy", "raise ImportError('half there')", "half there. Run: pip install --force-reinstall numpy"),
        ("numba", "raise ImportError('Numba needs NumPy 2.2')", "Numba needs NumPy 2.2, so no kernel"),
    ],
)
def test_it_says_what_to_do_about_a_broken_package(tmp_path, module, source, advice):
    (tmp_path / f"{module}.py").write_text(source)
    variables = {"ANYLANE_TARGET": "mmx", "OPENBLAS_CORETYPE": None}
    report = json.loads(python(MAIN, "--json", status=1, first_on_path=[tmp_path], **variables).stdout)
    assert advice in report["problems"][0] and "ANYLANE_TARGET: there is no target 'mmx'" in report["problems"][1]


def test_without_numba_it_advises():
    report = json.loads(python(f"import sys; sys.modules['numba'] = None\n{MAIN}", "--json").stdout)
    assert report["selected"] == "reference" and "pip install numba" in report["advice"][0]


@pytest.mark.parametrize("prelude", ["", "import numpy"], ids=["forked", "spawned"])
def test_check_names_the_one_that_dies(tmp_path, prelude):
    (tmp_path / "too_new.py").write_text("import os, signal; print('noise'); os.kill(os.getpid(), signal.SIGILL)")
    (tmp_path / "stuck.py").write_text("import time; time.sleep(99)")
    script = f"""{prelude}
from anylane._hardware import imports
def attempt(module, real=imports.try_import):
    imports.TIMEOUT = 0.5 if module == "stuck" else 120
    return real(module)
imports.try_import = attempt
{MAIN}"""
    text = python(script, "--check", "csv", "too_new", "absent", "stuck", status=1, cwd=tmp_path).stdout
    for line in (
        "csv: imports",
        "too_new: DIES OF AN ILLEGAL",
        "absent: importing it raised",
        "stuck: importing it hung",
    ):
        assert line in text


def test_accelerate_is_advised_for_a_library_that_it_replaces(tmp_path):
    (tmp_path / "cv2.py").write_text("import os, signal; os.kill(os.getpid(), signal.SIGILL)")
    report = json.loads(python(MAIN, "--check", "cv2", "csv", "--json", status=1, cwd=tmp_path).stdout)
    assert [each for each in report["advice"] if "stand in for cv2" in each and "accelerate --no-fallback" in each]


@pytest.mark.slow
def test_self_test(here):
    report = json.loads(python(MAIN, "--self-test", "--json").stdout)
    assert {name.partition(":")[0] for name in report["self_test"]} == set(al.targets())
    assert all(o["seconds"] > 0 for each in report["self_test"].values() for o in each.values())
    assert "Every result agrees" in diagnose.as_text(report)


def test_self_test_finds_a_wrong_result_and_a_crash(tmp_path):
    script = """
        import os
        from anylane._diagnosis import self_test
        def outcome(target, name, real=self_test.outcome):
            from anylane._operators.elementwise.arithmetic import add
            add.schema.declaration_type.reference = lambda self, a, *others: a
            return os.abort() if name == "gemm" else real(target, name)
        self_test.outcome = outcome
        print(self_test._run_in_child("cpu", ("resize", "add", "gemm")))
    """
    found = eval(python(script).stdout)
    assert set(found) <= set(self_test.OPERATORS) and found["resize"]["problem"] is None
    assert "against its reference" in found["add"]["problem"] and "crashed" in found["gemm"]["problem"]
    assert diagnose._status({"problems": [], "self_test": {"cpu": found}}) == 1


def test_asking_about_another_machine(atom, capsys, tmp_path):
    assert atom() == 0
    text = capsys.readouterr().out
    assert text.startswith("Selected  sse2") and "lacks sse4.1, sse4.2, popcnt" in text and "\x1b" not in text
    for system, status, expected in (("win32", 0, "1 kernels for sse2"), ("linux", 1, "nothing for sse2 on win32")):
        with open("b", "wb") as file:
            bundles.write(file, {f"{system}/sse2/add-0": b"anylane_0\0"}, {})
        assert atom("--bundle", "b") == status and expected in capsys.readouterr().out
    saved = json.loads((tmp_path / "atom.json").read_bytes())
    (tmp_path / "atom.json").write_text(json.dumps(saved | {"versions": saved["versions"] | {"numpy": "2.4.0"}}))
    assert atom() == 1 and "numpy<2.4" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        atom("--self-test")


def test_no_damaged_report_gives_a_traceback(atom, capsys, tmp_path):
    saved = json.loads((tmp_path / "atom.json").read_bytes())
    damaged = [json.dumps(saved | {key: junk}) for key in saved for junk in (None, 7, "x", [[]], {"llvm": {}})]
    for text in ("", "[]", "[" * 10**5, '{"format": 2}', " " * 2**23, *damaged):
        (tmp_path / "atom.json").write_text(text)
        status, printed = atom(), capsys.readouterr()
        assert (status, bool(printed.out), printed.err.count("\n")) in ((0, True, 0), (1, True, 0), (2, False, 1))


@x86_only
def test_scan(atom, capsys, tmp_path):
    (tmp_path / "a.so").write_bytes(elf(CODE))
    (tmp_path / "a.pyd").write_bytes(pe(CODE + b"\x0f\xa2"))
    (tmp_path / "old.so").write_bytes(elf(CODE[8:]))
    with zipfile.ZipFile("a.whl", "w") as wheel:
        for name, data in {
            "x/arm.so": elf(CODE, 183),
            "x/a.so": elf(CODE * 3),
            "x/notes": b"MZ is a magic" * 9,
        }.items():
            wheel.writestr(name, data)
    assert atom("--json", "--scan", "a.so", "a.pyd", "a.whl") == 3
    (linux,), (windows,), (arm, inner) = (scan["binaries"] for scan in json.loads(capsys.readouterr().out)["scans"])
    assert set(linux["lacking"]) == set(windows["lacking"]) == {"avx", "popcnt"}
    assert linux["lacking"]["avx"] == {"instructions": 1, "address": 0x1000, "first": "vaddps ymm0,ymm1,ymm2"}
    assert (linux["asks_the_cpu"], windows["asks_the_cpu"]) == (False, True)
    assert "aarch64 code" in arm["problem"] and inner["lacking"]["popcnt"]["instructions"] == 3
    assert atom("--scan", "a.so") == 3 and "may be harmless" in capsys.readouterr().out
    assert atom("--scan", "old.so") == 0 and "nothing that this CPU lacks" in capsys.readouterr().out
    assert [atom("--scan", name) for name in ("atom.json", "absent")] == [2, 2]


@x86_only
def test_scanning_a_folder_or_an_installed_package(atom, capsys, tmp_path, monkeypatch):
    (package := tmp_path / "site" / "speedy").mkdir(parents=True)
    (package / "__init__.py").write_text("raise SystemExit('it must not be imported')")
    (package / "blind.so").write_bytes(elf(CODE))
    (package / "careful.so").write_bytes(elf(CODE + b"\x0f\xa2"))
    monkeypatch.syspath_prepend(package.parent)
    for subject in ("site", "speedy"):
        assert atom("--json", "--scan", subject) == 3
        binaries = json.loads(capsys.readouterr().out)["scans"][0]["binaries"]
        asks = {os.path.basename(binary["name"]): binary["asks_the_cpu"] for binary in binaries}
        assert asks == {"blind.so": False, "careful.so": True}


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        diagnose.main(["--version"])
    assert al.__version__ in capsys.readouterr().out


@x86_only
def test_no_damaged_binary_gives_a_traceback(atom, tmp_path):
    rng, statuses = np.random.default_rng(0), set()
    for good in (elf(CODE), pe(CODE)) * 60:
        data = np.frombuffer(good, np.uint8).copy()
        data[rng.integers(4, min(len(data), 370), 4)] = rng.integers(0, 256, 4)
        (tmp_path / "damaged").write_bytes(data.tobytes())
        statuses.add(atom("--scan", "damaged"))
    assert {2, 3} <= statuses <= {0, 2, 3}
