import os
import shutil
import tempfile

import pytest

import anylane as al
from support.machine import TARGETS, require_target


def pytest_configure(config):
    """One fresh cache for the run, shared by its workers. Set ANYLANE_CACHE_DIR to keep kernels between runs."""
    for name in ("ANYLANE_TARGET", "ANYLANE_NUM_THREADS"):
        os.environ.pop(name, None)
    if "ANYLANE_CACHE_DIR" not in os.environ:
        folder = os.environ["ANYLANE_CACHE_DIR"] = tempfile.mkdtemp(prefix="anylane-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.fixture(params=TARGETS)
def target(request):
    """Makes each target current in turn."""
    require_target(request.param)
    with al.use(request.param):
        yield request.param


@pytest.fixture
def opencl():
    require_target("opencl")


@pytest.fixture(autouse=True)
def _default_threads():
    yield
    al.set_num_threads(None)
