import contextlib
import gc
import itertools
import os
import shutil
import signal
import tempfile

# The workers already fill the cores, so a BLAS's idle threads would only spin. It reads this as NumPy is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

import anylane as al
from anylane._hardware.cpu import this_cpu
from anylane._runtimes.cpu import builder
from support.declared import IS_THOROUGH
from support.forcing import forced
from support.machine import TARGETS, require_target


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the slow tests, as CI does")


def is_left_out(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        return True
    if item.get_closest_marker("compiles_much") and not IS_THOROUGH:
        return item.callspec.params["target"] in this_cpu().usable()[1:-1]
    return False


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=list(filter(is_left_out, items)))
    items[:] = itertools.filterfalse(is_left_out, items)


def pytest_configure(config):
    """One fresh cache for the run, shared by its workers. Set ANYLANE_CACHE_DIR to keep kernels between runs."""
    for name in ("ANYLANE_TARGET", "ANYLANE_NUM_THREADS"):
        os.environ.pop(name, None)
    if "ANYLANE_CACHE_DIR" not in os.environ:
        folder = os.environ["ANYLANE_CACHE_DIR"] = tempfile.mkdtemp(prefix="anylane-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    # The user's own tuning counts only if it is named.
    os.environ.setdefault("ANYLANE_TUNING", os.path.join(os.environ["ANYLANE_CACHE_DIR"], "untuned.json"))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell starts a background job with it ignored.
    gc.set_threshold(50_000)  # The peers leave a large heap, and planning makes many small objects.
    # PoCL would otherwise compile each kernel again for each size of work-group.
    os.environ.setdefault("POCL_WORK_GROUP_SPECIALIZATION", "0")


@pytest.fixture(scope="session", autouse=True)
def _forms_from_the_environment():
    """ANYLANE_TEST_FORCE=wide,limit=64 runs any test with OpenCL held so. See `forced`."""
    how = os.environ.get("ANYLANE_TEST_FORCE")
    with forced(how) if how else contextlib.nullcontext():
        yield


@pytest.fixture(params=TARGETS)
def target(request, monkeypatch):
    """Makes each target current in turn. sse2 keeps to its portable forms, since those of SSSE3 are also sse4's."""
    require_target(request.param)
    monkeypatch.setattr(builder, "_gains_from_ssse3", lambda *_: False)
    with al.use(request.param):
        yield request.param


@pytest.fixture(params=["cpu", "opencl"])
def tracing_target(request):
    """Makes current each kind of target that binds new shapes to a trace."""
    if request.param == "opencl":
        require_target("opencl")
    with al.use(request.param):
        yield request.param


@pytest.fixture
def opencl():
    require_target("opencl")


@pytest.fixture
def gles():
    require_target("gles")


@pytest.fixture(autouse=True)
def _default_threads():
    yield
    al.set_num_threads(None)


@pytest.fixture
def on_reference():
    with al.use("reference"):
        yield
