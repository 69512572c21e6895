"""`pytest --anylane-targets`, and the `anylane_target` fixture."""

import re
import textwrap

import pytest

import anylane as al
from support.machine import python

PLAIN = "def test_plain(): pass\n"
ASKING = "def test_asking(anylane_target): assert __import__('anylane').current_target() == anylane_target\n"
BEST = al.current_target()


@pytest.fixture
def run_pytest(tmp_path):
    """Returns the outcome of each test by its id, and all the output."""

    def run(source, *arguments, status=0):
        (tmp_path / "test_it.py").write_text(textwrap.dedent(source))
        script = "import pytest; raise SystemExit(pytest.main())"
        options = {"status": status, "cwd": tmp_path, "first_on_path": [tmp_path], "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}
        done = python(script, "-p", "pytest_anylane", "-v", "-W", "error", *arguments, **options)
        return dict(re.findall(r"(?m)^test_it.py::(\S+) ([A-Z]+)", done.stdout)), done.stdout + done.stderr

    return run


def test_each_test_runs_on_each_target_once(run_pytest):
    source = """
        import concurrent.futures, unittest, pytest, anylane as al

        @pytest.mark.parametrize("size", [3])
        def test_function(request, size):
            assert request.node.name == f"test_function[{al.current_target()}-3]"
            with concurrent.futures.ThreadPoolExecutor() as pool:
                assert pool.submit(al.current_target).result() == al.current_target()

        class TestOld(unittest.TestCase):
            def test_method(self):
                assert al.current_target() == "reference"

        @pytest.mark.parametrize("anylane_target", ["reference"], indirect=True)
        def test_own(anylane_target):
            assert al.current_target() == "reference"
    """
    outcomes, _ = run_pytest(source, "--anylane-targets", f"cpu, reference,{BEST}", status=1)
    assert outcomes == {
        f"test_function[{BEST}-3]": "PASSED",
        "test_function[reference-3]": "PASSED",
        f"TestOld[{BEST}]::test_method": "FAILED",
        "TestOld[reference]::test_method": "PASSED",
        "test_own[reference]": "PASSED",
    }


@pytest.mark.parametrize("arguments", [[], ["--anylane-targets=all"]], ids=["fixture", "option"])
def test_every_usable_target(run_pytest, arguments):
    each = [f"[{target}]" for target in al.targets()]
    expected = [f"test_plain{suffix}" for suffix in (each if arguments else [""])]
    expected += [f"test_asking{suffix}" for suffix in each]
    assert run_pytest(PLAIN + ASKING, *arguments)[0] == dict.fromkeys(expected, "PASSED")


FOREIGN = "sse2" if "neon" in al.targets() else "neon"


@pytest.mark.parametrize(("name", "reason"), [(FOREIGN, "code, and this is"), ("avx3", "there is no target 'avx3'")])
def test_an_unusable_target_is_an_error(run_pytest, name, reason):
    outcomes, output = run_pytest(PLAIN, f"--anylane-targets=reference,{name}", status=pytest.ExitCode.USAGE_ERROR)
    assert not outcomes and reason in output and "Traceback" not in output


def test_unused_it_imports_nothing_and_adds_no_fixture(run_pytest):
    source = """
        import sys

        def test_plain(request):
            assert not {"anylane", "numpy"} & set(sys.modules) and request.fixturenames == ["request"]
    """
    assert run_pytest(source)[0] == {"test_plain": "PASSED"}


def test_where_anylane_is_broken_only_the_tests_that_ask_for_it_fail(run_pytest, tmp_path):
    (tmp_path / "anylane.py").write_text("raise OSError('no good here')")
    outcomes, output = run_pytest(PLAIN + ASKING, status=1)
    assert outcomes == {"test_plain": "PASSED", "test_asking": "ERROR"} and "no good here" in output
