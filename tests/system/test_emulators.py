"""The portability matrix's quick rows, and what else is seen only on older CPUs, under qemu-user."""

import fcntl
import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import anylane as al
import fleet
from matrix import table
from matrix.judging import Outcome, outcome
from matrix.places import Places
from matrix.rows import ROWS
from matrix.work import Work
from support.declared import examples, object_files
from support.machine import ROOT, environment, linux_only, python, require, require_program, x86_only

pytestmark = [pytest.mark.slow, linux_only, x86_only]
BY_NAME = {row.name: row for row in ROWS}


@pytest.fixture(scope="module")
def matrix(tmp_path_factory):
    """Made by whichever of the run's processes comes first."""
    require_program("qemu-x86_64")
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if os.environ.get("PYTEST_XDIST_WORKER") else folder
    with open(folder / "matrix.pickle", "a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if not file.seek(0, os.SEEK_END):
            work = Work(places := Places(folder / "matrix"), ["linux"])
            assert work.bundle.exists() and work.differences({}, True) and BY_NAME["atom"].launch(places, work)
            pickle.dump((places, work), file)
        file.seek(0)
        return pickle.load(file)


def emulated(matrix, row):
    launch = BY_NAME[row].launch(*matrix)
    return {
        "prefix": ["qemu-x86_64", "-cpu", launch.qemu_model],
        "first_on_path": launch.sites[:-1],
        **launch.variables,
    }


@pytest.mark.parametrize("row", [row for row in ROWS if row.quick], ids=lambda row: row.name)
def test_a_quick_row(matrix, row):
    result = outcome(row, *matrix)
    require(result.verdict != "not run", result.reason)
    assert result.verdict == "pass", result.reason


def test_a_row_can_fail(matrix):
    places, work = matrix
    result = outcome(BY_NAME["no-driver"]._replace(name="wrong", target="neon", extras=()), places, work)
    assert result.verdict == "FAIL" and "not neon" in result.reason
    results = dict(np.load(places.folder / "runs" / "row-wrong" / "results.npz"))
    results["graph"][0, 0] ^= 1
    results["transformer"] *= np.float32(1.01)
    assert work.differences(results, False) == ["graph", "transformer"]


def test_a_row_that_did_not_run_is_not_green():
    lines = table.as_markdown({"atom": Outcome("FAIL")}).splitlines()[2:]
    assert len(lines) == len(ROWS) and not any("pass" in line for line in lines)
    assert all(row.machine in (ROOT / "docs" / "portability.md").read_text() for row in ROWS)


@pytest.mark.parametrize(
    ("row", "missing"),
    [
        ("atom", "sse4.1 sse4.2 popcnt avx avx2 fma"),
        ("denverton", "avx avx2 fma"),
        ("haswell-fma", "fma"),
        ("haswell-xsave", "avx avx2 fma"),
    ],
)
def test_avx2_code_does_die_there(matrix, row, missing):
    object_files("gemm", "avx2", examples("gemm")[:1])
    script = """
        import resource, numpy as np, anylane as al
        from anylane._runtimes import targets
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        a = np.ones((20, 20), np.float32)
        try:
            al.gemm(a, a, target="avx2")
        except al.TargetUnavailable as error:
            print(error, flush=True)
        targets.resolve = lambda target: target
        al.gemm(a, a, target="avx2")
    """
    al.gemm(*[np.ones((20, 20), np.float32)] * 2)  # which leaves the scheduler in the cache
    refusal = python(script, status=-signal.SIGILL, **emulated(matrix, row)).stdout
    assert refusal.partition("this CPU lacks ")[2].partition("(")[0].replace(",", "").split() == missing.split()


def test_diagnosing_a_generic_vm_where_numpy_dies(tmp_path):
    require(np.lib.NumpyVersion(np.__version__) >= "2.4.0", "NumPy 2.4")
    source = 'void __attribute__((constructor)) start(void) { __asm__("vaddps %ymm0, %ymm0, %ymm0"); }'
    command = [require_program("cc"), "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "too_new.so"]
    subprocess.run(command, input=source, text=True, check=True)
    script = "from anylane._commands.diagnose import main; raise SystemExit(main())"
    arguments = ["--json", "--check", "too_new", "csv", "--scan", "too_new.so"]
    prefix = [require_program("qemu-x86_64"), "-cpu", "qemu64"]
    done = python(script, *arguments, status=1, cwd=tmp_path, prefix=prefix, OPENBLAS_CORETYPE=None)
    report = json.loads(done.stdout)
    assert report["selected"] == "sse2" and report["imports"]["numpy"]["problem"]
    assert "numpy<2.4" in report["problems"][0] and "CPU type" in report["problems"][0]
    assert [each["illegal_instruction"] for each in report["checks"].values()] == [True, False]
    assert list(report["scans"][0]["binaries"][0]["lacking"]) == ["avx"]


def test_a_mixed_fleet_on_dask(matrix, tmp_path):
    import dask
    from distributed import Client, LocalCluster, wait

    rng = np.random.default_rng(0)
    frames, image = rng.integers(0, 256, (12, 90, 120, 3), np.uint8), rng.integers(0, 256, (2100, 2500), np.uint8)
    warp = al.remap.configure(al.Spec(frames.shape[1:], "uint8"), *rng.uniform(-3, 125, (2, 64, 80)).astype("float32"))
    blur = al.gaussian_blur.configure(al.Spec((512, 640), "uint8"), 7)
    expected_frames, expected_image = [warp(frame) for frame in frames], al.gaussian_blur(image, 7)
    with al.use("sse2"):  # so that the Atom finds its kernels in the cache
        pickle.loads(pickle.dumps(warp))(frames[0]), pickle.loads(pickle.dumps(blur))(image[:512, :640])

    def start(name, prefix=(), first_on_path=(), **variables):
        command = [*prefix, sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        options = ["--name", name, "--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        variables = environment([*first_on_path, Path(fleet.__file__).parent], **variables)
        return subprocess.Popen([*command, *options], env=variables, cwd=tmp_path, stderr=subprocess.DEVNULL)

    def submitted():
        return fleet.over_frames(client, warp, frames), fleet.over_tiles(client, blur, image)

    def assert_right(futures, tiles):
        assert np.array_equal(client.gather(futures), expected_frames)
        assert np.array_equal(fleet.assembled(tiles, np.zeros_like(image)), expected_image)

    quiet = {"dashboard_address": None, "host": "127.0.0.1", "processes": False, "protocol": "tcp"}
    with LocalCluster(n_workers=0, **quiet) as cluster, Client(cluster) as client:
        workers = {"atom": start("atom", **emulated(matrix, "atom")), "native": start("native")}
        try:
            client.wait_for_workers(2, timeout=240)
            addresses = {info["name"]: address for address, info in client.scheduler_info()["workers"].items()}
            targets = client.run(al.current_target)
            assert (targets[addresses["atom"]], targets[addresses["native"]]) == ("sse2", al.current_target())

            for name in workers:  # each does all of it, and then they share it
                with dask.annotate(workers=[addresses[name]]):
                    futures, tiles = submitted()
                assert_right(futures, tiles)
                assert set(client.who_has([*futures, *tiles]).values()) == {(addresses[name],)}
            with dask.annotate(workers=[addresses["native"]], allow_other_workers=True):
                futures, tiles = submitted()
            wait(futures)
            assert (addresses["native"],) in client.who_has(futures).values()
            workers["native"].kill()
            workers["native"].wait()
            assert_right(futures, tiles)
            assert client.run(lambda: "numba" in sys.modules, workers=[addresses["atom"]]).popitem()[1] is False
        finally:
            for worker in workers.values():
                worker.kill()
                worker.wait()


@pytest.mark.parametrize("cpu", ["qemu64", "core2duo"])
def test_a_numpy_that_would_die_is_an_error(cpu, tmp_path):
    require(np.lib.NumpyVersion(np.__version__) >= "2.4.0", "NumPy 2.4")
    script = """
        import anylane as al
        from anylane._commands.main import main
        try:
            from anylane import resize
        except al.Error as error:
            print(isinstance(error, ImportError), error)
        raise SystemExit(main(["demo"]))
    """
    prefix = [require_program("qemu-x86_64"), "-cpu", cpu]
    done = python(script, status=1, cwd=tmp_path, prefix=prefix, OPENBLAS_CORETYPE=None)
    (line,) = [line for line in done.stderr.splitlines() if not line.startswith("qemu")]
    for message, start in ((done.stdout, "True "), (line, "anylane: ")):
        assert message.startswith(start) and "pip install" in message and "numpy<2.4" in message


@pytest.mark.parametrize("start", ["al.accelerate()", "al.resize"])
def test_numpy_works_where_a_hypervisor_hides_fma(start, tmp_path):
    script = f"""
        import anylane as al
        {start}
        import numpy as np
        print((np.ones((64, 64)) @ np.ones((64, 64))).max())
    """
    prefix = [require_program("qemu-x86_64"), "-cpu", "Haswell,-fma"]
    assert python(script, cwd=tmp_path, prefix=prefix, OPENBLAS_CORETYPE=None).stdout.strip() == "64.0"


def test_every_codec_works_on_the_atom(matrix, tmp_path):
    script = """
        import numpy as np, tifffile
        from anylane._commands.main import main

        def copied(*paths):
            for source, destination in zip(paths, paths[1:]):
                assert main(["run", "copy", source, destination, "--overwrite", "--target", "reference"]) == 0
            return np.load(paths[-1])

        deep = np.random.default_rng(0).integers(0, 65536, (40, 48, 3), np.uint16)
        for compression in ("lzw", "deflate", "zstd", "packbits"):
            tifffile.imwrite("in.tif", deep, photometric="rgb", compression=compression)
            assert np.array_equal(copied("in.tif", "out.npy"), deep), compression
        assert np.array_equal(copied("in.tif", "a.png", "a.ppm", "a.jp2", "a.tif", "out.npy"), deep)

        ramp = np.indices((40, 48, 3)).sum(0).astype(np.uint8)
        np.save("in.npy", ramp)
        assert np.array_equal(copied("in.npy", "b.png", "b.webp", "b.bmp", "b.tga", "b.jp2", "out.npy"), ramp)
        for lossy in ("c.jpg", "c.avif"):
            assert np.abs(copied("in.npy", lossy, "out.npy").astype(int) - ramp).max() < 8, lossy
    """
    python(script, cwd=tmp_path, **emulated(matrix, "atom"))
