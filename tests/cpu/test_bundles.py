"""`anylane precompile`, and running from what it makes."""

import hashlib
import json
import re
import shutil
import sys
import warnings
import zipfile

import numpy as np
import onnx
import pytest
from anylane.cpu_variants.variants import VARIANTS

import anylane as al
from anylane._commands import demo
from anylane._commands.main import main
from anylane._commands.subjects import lowerings_of
from anylane._runtimes.cpu import dry_run, loader
from anylane._runtimes.devices import record_lowerings
from anylane._storage import bundles
from anylane.onnx import InferenceSession
from support import networks
from support.machine import NATIVE, ROOT, linux_only, python

pytestmark = linux_only
EXTENSION = ROOT / "tests" / "support" / "anylane_solarize.py"
RUN = """
    import logging, sys, warnings, numpy as np, anylane as al
    compiled = []
    logging.getLogger("anylane").addFilter(lambda r: r.msg.startswith("compiled") and compiled.append(r.args[0]))
    logging.getLogger("anylane").setLevel("INFO")
    from anylane_solarize import solarize
    result = solarize(np.arange(10**6).astype(np.uint8), level=200)
    assert (result[199:203] == [199, 200, 54, 53]).all()
    print(al.current_target(), "numba" in sys.modules, *compiled)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    shutil.copy(EXTENSION, folder)
    script = "from anylane._commands.main import main; raise SystemExit(main())"
    done = python(script, "precompile", "anylane_solarize", "--system", "linux", "--system", "windows", cwd=folder)
    assert re.match(r"Wrote anylane.bundle: 18 kernels", done.stdout)
    return folder


@pytest.fixture
def folder(built, tmp_path):
    return shutil.copytree(built, tmp_path / "deployed")


def run(folder, script=RUN, **variables):
    variables = {"ANYLANE_BUNDLES": "anylane.bundle", "ANYLANE_CACHE_DIR": folder / "cache"} | variables
    done = python(script, cwd=folder, first_on_path=[folder], **variables)
    return done.stdout.split(), re.findall(r"RuntimeWarning: (.*)", done.stderr)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, contents):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)


def entry_of(contents, variant):
    (name,) = (name for name in contents if name.startswith(f"linux/{variant}/solarize"))
    return name


def test_version_1_has_every_variant_for_both_systems(built):
    contents = members(built / "anylane.bundle")
    manifest = json.loads(contents.pop("bundle.json"))
    assert (manifest["version"], manifest["anylane"]) == (1, al.__version__)
    assert manifest["entries"] == {n: hashlib.sha256(n.encode() + b"\0" + c).hexdigest() for n, c in contents.items()}
    assert {tuple(name.split("/")[:2]) for name in contents} == {(s, v) for s in ("linux", "win32") for v in VARIANTS}


@pytest.mark.parametrize("variant", [name for name in NATIVE if name in al.targets()])
def test_nothing_is_compiled_even_with_no_cache(folder, variant):
    assert run(folder, ANYLANE_TARGET=variant) == ([variant, "False"], [])
    assert not (folder / "cache" / "cpu").exists()


def test_from_inside_a_zipped_package_without_numba(folder):
    rewrite(folder / "app.whl", {"app/__init__.py": "", "app/k.bundle": (folder / "anylane.bundle").read_bytes()})
    prelude = """
    import sys, importlib.resources, anylane
    sys.modules["numba"] = None
    sys.path.append("app.whl")
    assert anylane.load_bundle(importlib.resources.files("app") / "k.bundle")
    """
    more = """
    try:
        al.add(result, 1)
    except al.TargetUnavailable as error:
        print("neither in a bundle nor cached" in str(error))
    """
    assert run(folder, prelude + RUN + more, ANYLANE_BUNDLES=None) == ([al.current_target(), "True", "True"], [])


def test_a_stale_entry_is_reported_and_compiled_afresh(folder):
    path = folder / EXTENSION.name
    path.write_text(path.read_text().replace("range(begin, end", "range(begin + 0, end"))
    printed, (warning,) = run(folder)
    assert printed[1:] == ["True", "solarize"] and "solarize is stale: anylane_solarize has changed" in warning


@pytest.mark.parametrize("damage", ["flipped", "another variant's"])
def test_a_damaged_entry_is_reported_and_compiled_afresh(folder, damage):
    contents = members(path := folder / "anylane.bundle")
    mine, manifest = entry_of(contents, al.current_target()), json.loads(contents["bundle.json"])
    if damage == "flipped":
        contents[mine] = contents[mine][:100] + bytes([contents[mine][100] ^ 1]) + contents[mine][101:]
    else:  # with a checksum to match
        contents[mine] = contents[entry_of(contents, "sse2" if al.current_target() == "neon" else "neon")]
        manifest["entries"][mine] = hashlib.sha256(mine.encode() + b"\0" + contents[mine]).hexdigest()
    rewrite(path, contents | {"bundle.json": json.dumps(manifest)})
    printed, (warning,) = run(folder)
    assert printed[1:] == ["True", "solarize"] and f"{mine} is damaged" in warning


@pytest.mark.parametrize(
    ("manifest", "why"),
    [
        (None, "no such file"),
        ('{"version": 2}', "upgrade anylane"),
        ("[" * 10**5, "damaged"),
        ('{"version": 1, "anylane": 0, "entries": {"a": 1}, "sources": {}}', "damaged"),
        (" " * (2**24 + 1), "over 16 MiB"),
    ],
    ids=range(5),
)
def test_an_unreadable_bundle_is_a_warning(tmp_path, manifest, why):
    if manifest:
        rewrite(tmp_path / "b", {"bundle.json": manifest})
    with pytest.warns(RuntimeWarning, match=why):
        assert al.load_bundle(tmp_path / "b") is False
    with pytest.raises(al.ValidationError, match="expected a path"):
        al.load_bundle(3)


def test_no_damage_crashes_the_reader_or_changes_a_kernel(built, tmp_path):
    good, rng, seen = (built / "anylane.bundle").read_bytes(), np.random.default_rng(0), set()
    contents = members(built / "anylane.bundle")
    for _ in range(400):
        data = np.frombuffer(good, np.uint8).copy()
        data[rng.integers(0, len(data), 3)] = rng.integers(0, 256, 3)
        (tmp_path / "b").write_bytes(data[: rng.integers(len(data)) if rng.random() < 0.1 else None].tobytes())
        try:
            bundle = bundles.Bundle(tmp_path / "b")
        except bundles.Unreadable:
            seen.add("unreadable")
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            found = {entry: bundle.find(entry, {}) for entry in bundle.entries}
        assert all(code in (None, contents[entry]) for entry, code in found.items())
        seen |= {"damaged" if code is None else "whole" for code in found.values()}
    assert seen == {"unreadable", "damaged", "whole"}


def used_by(function, monkeypatch):
    """The kernels that really get loaded."""
    with monkeypatch.context() as patch:
        patch.setattr(loader, "_addresses", {})
        function()
        return set(loader._addresses) - set(dry_run.scheduler_kernels())


@pytest.mark.slow
def test_a_model_is_covered_for_any_variant_and_thread_count(tmp_path, monkeypatch):
    onnx.save(networks.small_mobilenet(), path := tmp_path / "model.onnx")
    covered = set(dry_run.find_kernels(lowerings_of([str(path)], [], exact=True)))
    for threads, variant in zip((1, 5, 24, 7), (name for name in NATIVE if name in al.targets())):
        al.set_num_threads(threads)
        used = used_by(lambda: InferenceSession(path, target=variant), monkeypatch)  # noqa: B023
        assert len(used) > 4 and not {each for each in used - covered if each.parameters}


def test_operators_by_name_cover_the_demo(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "targets", lambda: ["cpu"])
    with record_lowerings() as works:
        assert main(["demo", "--output", str(tmp_path / "demo.png")]) == 0
    needed = set(dry_run.find_kernels(works))
    assert needed and needed <= set(dry_run.find_kernels(lowerings_of(["remap", "undistort_maps"], [], exact=True)))


def test_graphs_functions_and_open_shapes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "a_pipeline.py").write_text(
        "import numpy as np, anylane as al\ng = al.Graph()\n"
        "g.output('y', al.absdiff(g.input('x', (99,), 'uint8'), 3))\n"
        "def calls(): al.resize(np.zeros((9, 70), 'u1'), (4, 99), interpolation='nearest')\n"
        "def open_graph():\n    g = al.Graph()\n"
        "    g.output('y', al.absdiff(g.input('x', ('h', 'w'), 'uint8'), 3))\n    return g\n"
        "def fails(): 1 / 0\n"
    )
    net = networks.Net()
    onnx.save(net.model(net.Relu(net.input("x", ["n"]))), "open.onnx")

    def names(*subjects, inputs=()):
        return {request.name for request in dry_run.find_kernels(lowerings_of(subjects, inputs, exact=True))}

    assert names("a_pipeline.py") == names("a_pipeline:g") == names("a_pipeline:open_graph") == {"absdiff_uint8"}
    assert "resize_nearest" in names("a_pipeline.py:calls")
    assert names("open.onnx", inputs=["x=100"]) == {"relu_float32"}
    for subjects, inputs, why in (
        (["open.onnx"], [], "give --input x=SHAPE"),
        (["open.onnx"], ["x=big"], "expected a shape"),
        (["add"], ["y=1"], "got 'y'"),
        (["no_such_thing"], [], "there is no operator, package or module"),
        (["a_pipeline:fails"], [], "raised ZeroDivisionError"),
        (["csv"], [], "needs no CPU kernel"),
    ):
        with pytest.raises(al.Error, match=why):
            names(*subjects, inputs=inputs)


@pytest.mark.slow
def test_parallel_and_serial_builds_have_the_same_kernels(tmp_path, monkeypatch, capsys, caplog):
    from anylane._commands import precompile

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(precompile, "_WORTH_A_PROCESS", 1)
    for jobs in "12":
        monkeypatch.setenv("ANYLANE_CACHE_DIR", jobs)
        with caplog.at_level("INFO", "anylane"):
            assert main(["precompile", "logical_not", "--exact", "--jobs", jobs, "-o", f"{jobs}.bundle"]) == 0
        assert ("compiled logical_not" in caplog.text) == (jobs == "1")
        caplog.clear()
    assert members("1.bundle").keys() == members("2.bundle").keys()
    assert main(["precompile", "nothing_at_all", "-o", "1.bundle"]) == 1 and members("1.bundle")
    assert main(["precompile", "add", "-o", "missing/x"]) == 1 and "cannot write" in capsys.readouterr().err
