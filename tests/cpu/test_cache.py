"""The cache of compiled kernels, across processes."""

import inspect
import os
import re
import shutil
from pathlib import Path

import pytest
from anylane.cpu_variants.runtime.atomics import words_at
from anylane.cpu_variants.variants import VARIANTS

import anylane as al
from anylane import cpu_variants, kernels
from anylane._commands.main import main
from anylane._runtimes.cpu import dry_run, loader
from anylane._runtimes.devices import record_lowerings
from anylane._storage import cache as _cache
from support import workload
from support.machine import NATIVE, ROOT, finish, linux_only, python, start_python

REPORT = """
    import logging, sys, anylane as al
    from support import workload
    compiled = []
    logging.getLogger("anylane").addFilter(lambda record: compiled.append(record.args[0]))
    logging.getLogger("anylane").setLevel("INFO")
    al.set_num_threads(1)
    print(workload.quick(), "numba" in sys.modules, *sorted(compiled))
"""
EVERYTHING = ["True", "resize_nearest", "resize_rows_table", "resize_windows_table", "scheduler"]
NOTHING = ["False"]


def outcome(process):
    checksum, *rest = finish(process).stdout.split()
    assert checksum == workload.quick()
    return rest


def run(cache, script=REPORT, **options):
    return outcome(start_python(script, ANYLANE_CACHE_DIR=cache, **options))


def entry_of(cache, kernel):
    """The file of one of the workload's kernels. Entries are named by their code alone."""
    with record_lowerings() as lowerings:
        al.resize.clear_programs()
        workload.quick()
    requests = [*dry_run.find_kernels(lowerings, [al.current_target()]), *dry_run.scheduler_kernels()]
    paths = (cache / "cpu" / each.variant / each.cache_key().key for each in requests if each.name == kernel)
    return next(path for path in paths if path.exists())


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    cache = tmp_path_factory.mktemp("filled")
    assert run(cache) == EVERYTHING
    return cache


@pytest.fixture
def cache(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "cache")


@pytest.fixture
def moved(tmp_path):
    """The package at another path, with new file times."""
    package = tmp_path / "elsewhere" / "anylane"
    shutil.copytree(Path(al.__file__).parent, package, copy_function=shutil.copyfile)
    for module in (cpu_variants, kernels):
        folder = Path(module.__file__).parent
        shutil.copytree(folder, package / folder.name, copy_function=shutil.copyfile, dirs_exist_ok=True)
    return package


def test_a_warm_process_never_imports_numba(cache):
    assert run(cache) == ["False"]


def test_another_path_other_times_and_another_cpu_model_compile_nothing(cache, moved):
    renamed = f"""
    import anylane, llvmlite.binding
    assert anylane.__file__.startswith({str(moved)!r})
    llvmlite.binding.get_host_cpu_name = lambda: "another-model"
    """
    assert run(cache, renamed + REPORT, first_on_path=[moved.parent]) == ["False"]


@pytest.mark.parametrize(
    ("file", "old", "new", "recompiled"),
    [
        ("simd/memory.py", "size >= 4", "size > 3", ["True", "resize_nearest"]),
        ("simd/memory.py", "    def copy(", "    # A comment.\n\n    def copy(", NOTHING),
        ("simd/memory.py", "source", "renamed", NOTHING),
        ("compiler/backend.py", "speed_level=3", "speed_level=2", EVERYTHING),
        ("compiler/backend.py", '"""Links, ', '"""Reworded. Links, ', NOTHING),
        ("compiler/lowering/atomics.py", '"xchg"', '"x" + "chg"', ["True", "scheduler"]),
        ("compiler/lowering/arithmetic.py", "constant(14,", "constant(7 + 7,", NOTHING),
        ("variants.py", '"multiply_q15": "llvm.', '"multiply_q15": "unused.', NOTHING),
    ],
    ids=["helper", "comment", "local name", "compiler", "docstring", "used op", "unused op", "unused instruction"],
)
def test_an_edit_recompiles_only_the_kernels_that_it_can_change(cache, moved, file, old, new, recompiled):
    path = moved / "cpu_variants" / file
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")
    assert run(cache, first_on_path=[moved.parent]) == recompiled


def key_of(function):
    return loader.KernelRequest("any name", function, None, "sse2").cache_key().key


def test_only_identical_code_shares_a_key():
    def scaling(factor):
        def first(address, count):
            words_at(address)[0] = count * factor

        def renamed(where, number):
            """The same."""
            words_at(where)[0] = number * factor

        def swapped(address, count):
            words_at(count)[0] = address * factor

        return first, renamed, swapped

    first, renamed, swapped = scaling(2)
    assert key_of(first) == key_of(renamed) == key_of(scaling(2)[0])
    on_one_line = (lambda x: x + 1, lambda x: x + 2)
    different = [first, swapped, scaling(3)[0], scaling(2.0)[0], *on_one_line]
    assert len(set(map(key_of, different))) == len(different)


def test_the_cache_key_finds_every_lowering_and_instruction():
    """It goes by names alone, so that it need not import the compiler."""
    from anylane.cpu_variants.compiler.lowering.registry import OPS

    ours = {op: lowering for op, lowering in OPS.items() if str(getattr(op, "__module__", "")).startswith("anylane")}
    assert len(ours) > 40 and all(op.__name__ == lowering.__name__ for op, lowering in ours.items())
    for variant in VARIANTS.values():
        for instruction in variant.instructions:
            (user,) = (each for each in ours.values() if re.fullmatch(rf"{each.__name__}(_\w+\d)?", instruction))
            assert f'"{user.__name__}' in inspect.getsource(user)


def test_a_file_edited_under_a_running_process_does_not_poison_the_cache(tmp_path):
    module = tmp_path / "edited.py"
    module.write_text((ROOT / "tests" / "support" / "faults.py").read_text())
    script = """
        import pathlib, time, edited
        time.sleep(0.05)  # file times are coarser than the clock
        path = pathlib.Path(edited.__file__)
        path.write_text(path.read_text().replace("x] * 2 ", "x] * 30 "))
        print(edited.double_it(edited.IMAGE)[0, 1])
    """
    assert [python(script, first_on_path=[tmp_path]).stdout for _ in range(2)] == ["2.0\n", "30.0\n"]


@pytest.mark.parametrize("damage", ["truncated", "flipped", "swapped"])
def test_a_damaged_entry_is_rebuilt(cache, damage):
    kernel, other = entry_of(cache, "resize_nearest"), entry_of(cache, "scheduler")
    good = kernel.read_bytes()
    flipped = good[:200] + bytes([good[200] ^ 1]) + good[201:]
    kernel.write_bytes({"truncated": good[:-1], "flipped": flipped, "swapped": other.read_bytes()}[damage])
    assert run(cache) == ["True", "resize_nearest"]
    assert run(cache) == ["False"]


@pytest.mark.slow
def test_eight_cold_processes_share_a_folder(tmp_path):
    variants = [name for name in NATIVE if name in al.targets()]
    processes = [
        start_python(REPORT, ANYLANE_CACHE_DIR=tmp_path, ANYLANE_TARGET=variants[n % len(variants)]) for n in range(8)
    ]
    for process in processes:
        outcome(process)
    assert not list(tmp_path.rglob("*.tmp"))
    for variant in variants:
        assert run(tmp_path, ANYLANE_TARGET=variant) == ["False"]


@linux_only
@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_a_read_only_install_with_no_home(moved, tmp_path, request, target):
    if target == "opencl":
        request.getfixturevalue("opencl")
    before, empty = sorted(moved.rglob("*")), tmp_path / "cwd"
    empty.mkdir()
    # Root can write anywhere, so the folder stays writable, and the test checks that nothing was written to it.
    homeless = {"HOME": "/proc/nobody", "XDG_CACHE_HOME": None, "ANYLANE_CACHE_DIR": None, "PYOPENCL_NO_CACHE": None}
    homeless["POCL_CACHE_DIR"] = tmp_path / "pocl"  # which that driver cannot do without
    script = "import warnings; warnings.simplefilter('always'); from support import workload; print(workload.quick())"
    result = python(
        script, first_on_path=[moved.parent], cwd=empty, ANYLANE_TARGET=target, PYTHONDONTWRITEBYTECODE=1, **homeless
    )
    assert result.stdout.strip() == workload.quick()
    assert result.stderr.count("Warning") == 1 and "ANYLANE_CACHE_DIR" in result.stderr
    assert sorted(moved.rglob("*")) == before and not os.listdir(empty)


def test_a_failed_write_leaves_nothing_behind(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setenv("ANYLANE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(_cache, "_warned", False)
    monkeypatch.setattr(os, "replace", full)
    with pytest.warns(RuntimeWarning, match="No space left"):
        _cache.write("entry", b"code")
    assert _cache.read("entry") is None and not os.listdir(tmp_path)


@linux_only
@pytest.mark.parametrize("moment", ["in mid-write", "before the rename"])
def test_kill_9_during_a_write(cache, moment):
    entry_of(cache, "resize_nearest").unlink()
    dying = f"""
    import builtins, io, os
    from anylane._storage import cache as _cache
    class Dying(io.FileIO):
        def write(self, data):
            super().write(data[: len(data) // 2 if {moment!r} == "in mid-write" else None])
            os.kill(os.getpid(), 9)
    def opened(path, mode, **options):
        return (Dying if os.sep + "cpu" + os.sep in path and mode == "xb" else builtins.open)(path, mode, **options)
    _cache.open = opened
    """
    python(dying + REPORT, status=-9, ANYLANE_CACHE_DIR=cache)
    (left,) = cache.rglob("*.tmp")
    os.utime(left, (0, 0))
    assert run(cache) == ["True", "resize_nearest"] and not left.exists()
    assert run(cache) == ["False"]


@linux_only
def test_a_full_disk(cache):
    entry_of(cache, "resize_nearest").unlink()
    full = """
    import resource, sys
    sys.dont_write_bytecode = True
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))  # the system then fails a write part of the way through
    """
    done = python(full + REPORT, ANYLANE_CACHE_DIR=cache)
    assert done.stdout.split() == [workload.quick(), "True", "resize_nearest"]
    assert done.stderr.count("cannot write its cache") == 1 and not list(cache.rglob("*.tmp"))
    assert run(cache) == ["True", "resize_nearest"]


def test_the_size_is_bounded_and_what_is_used_stays(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYLANE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("ANYLANE_CACHE_LIMIT", "1")
    monkeypatch.setattr(_cache, "_bytes_until_trim", 0)
    names = [f"cpu/sse2/kernel-{n:032x}" for n in range(100)]
    for age, name in enumerate(names):
        _cache.write(name, bytes(30_000))
        os.utime(tmp_path / name, (age, age))
        assert _cache.read(names[0]) and sum(entry.size for entry in _cache.entries()) <= 10**6
    assert [name for name in names if (tmp_path / name).exists()][1:] == names[-len(_cache.entries()) + 1 :]
    assert len(_cache.entries()) > 25


def test_the_command_shows_and_clears_only_its_own_files(cache, monkeypatch, capsys):
    monkeypatch.setenv("ANYLANE_CACHE_DIR", str(cache))
    mine = [cache / "notes.txt", cache / "cpu" / "notes.txt"]
    for file in mine:
        file.write_text("mine")
    assert main(["cache"]) == 0
    count = sum(path.is_file() for path in cache.rglob("*")) - len(mine)
    assert re.search(rf"{count} entries.* of at most 512 MB\n +cpu/", capsys.readouterr().out)
    assert main(["cache", "clear"]) == 0 and f"Removed {count} entries" in capsys.readouterr().out
    assert sorted(file for file in cache.rglob("*") if file.is_file()) == sorted(mine)


@pytest.mark.slow
def test_every_kernel_has_the_same_name_in_another_process():
    script = """
        from support.declared import IS_THOROUGH, OPERATORS, examples, requests
        for name in OPERATORS if IS_THOROUGH else ["hog", *OPERATORS[::4]]:
            for request in requests(name, "sse4", examples(name)):
                print(request.name, request.cache_key().key)
    """
    first, second = (python(script, PYTHONHASHSEED=seed).stdout for seed in (1, 2))
    assert "hog_cells" in first and first == second


@pytest.mark.parametrize("removal", [lambda: main(["cache", "clear"]), lambda: _cache._trim(0)], ids=["clear", "trim"])
def test_only_anylanes_own_files_are_removed(cache, monkeypatch, removal):
    monkeypatch.setenv("ANYLANE_CACHE_DIR", str(cache))
    (cache / "auto").mkdir(exist_ok=True)
    (invoice := cache / "auto" / f"invoice-{'0a' * 16}").write_text("not an entry, though it is named like one")
    removal()
    assert [path for path in cache.rglob("*") if path.is_file()] == [invoice]


@linux_only
def test_the_cache_is_private_whatever_the_umask(tmp_path):
    run(cache := tmp_path / "new" / "cache", "\n    import os; os.umask(0)" + REPORT)
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in tmp_path.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}

    entry_of(cache, "resize_nearest").chmod(0o602)
    assert run(cache) == ["True", "resize_nearest"]


@linux_only
def test_another_users_entry_is_not_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYLANE_CACHE_DIR", str(tmp_path))
    _cache.write("auto/entry", b"code")
    assert _cache.read("auto/entry") == b"code"
    if os.geteuid() == 0:
        os.chown(tmp_path / "auto" / "entry", 4242, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert _cache.read("auto/entry") is None
