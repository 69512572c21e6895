"""anylane's pytest plugin: `--anylane-targets`, and the `anylane_target` fixture.

pytest loads this in every run, wherever anylane is installed. So it stands outside the package, and imports anylane
only for a run that uses it.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Generator, Iterator
from typing import Any

import pytest

_FIXTURE = "anylane_target"
_RUNNER = "anylane-targets"


def _usable_targets() -> list[str]:
    import anylane

    return anylane.targets()


def _resolve_targets(text: str) -> list[str]:
    """Returns the targets that a comma-separated list stands for, each once. Raises if one is unusable."""
    import anylane

    targets = []
    for name in map(str.strip, text.split(",")):
        if name == "all":
            targets += anylane.targets()
        else:
            with anylane.use(name) as resolved:
                targets.append(resolved)
    return list(dict.fromkeys(targets))


class _RunOnEachTarget:
    """Is registered only if the option is given, so that other runs have no automatic fixture."""

    def __init__(self, targets: list[str]) -> None:
        self.targets = targets

    def pytest_report_header(self) -> str:
        return f"anylane targets: {', '.join(self.targets)}"

    @pytest.fixture(autouse=True)
    def _on_anylane_target(self, anylane_target: str) -> None:
        """Makes every test ask for the fixture."""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str, obj: Any) -> Generator[None, Any, None]:
        """pytest cannot parametrize a unittest.TestCase, so its class is collected once for each target."""
        outcome = yield
        unittest = sys.modules.get("unittest")
        if outcome.excinfo or not isinstance(node := outcome.get_result(), pytest.Class):
            return
        if unittest and issubclass(obj, unittest.TestCase):
            copies = [type(node).from_parent(collector, name=f"{name}[{target}]") for target in self.targets]
            for copy, target in zip(copies, self.targets):
                copy.obj = obj
                setattr(copy, _FIXTURE, target)
            outcome.force_result(copies)


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    summary = "run each test once for each target: 'all' that are usable, or a list such as sse2,avx2,opencl"
    parser.getgroup("anylane").addoption("--anylane-targets", metavar="TARGETS", help=summary)
    # pytest would rewrite the assertions in every module of a plugin's distribution, which makes importing anylane
    # several times slower. It has no public way to decline.
    with contextlib.suppress(AttributeError):
        pluginmanager.rewrite_hook._must_rewrite.discard("anylane")  # type: ignore[attr-defined]


def pytest_configure(config: pytest.Config) -> None:
    if (text := config.getoption("anylane_targets")) is not None:
        try:
            targets = _resolve_targets(text)
        except Exception as error:
            raise pytest.UsageError(f"--anylane-targets: {error}") from None
        config.pluginmanager.register(_RunOnEachTarget(targets), _RUNNER)


def _has_own_targets(metafunc: pytest.Metafunc) -> bool:
    for mark in metafunc.definition.iter_markers("parametrize"):
        names = mark.args[0] if mark.args else mark.kwargs["argnames"]
        if _FIXTURE in (map(str.strip, names.split(",")) if isinstance(names, str) else names):
            return True
    return False


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if _FIXTURE not in metafunc.fixturenames or _has_own_targets(metafunc):
        return
    runner: Any = metafunc.config.pluginmanager.get_plugin(_RUNNER)
    try:
        targets = runner.targets if runner else _usable_targets()
    except Exception:
        return  # The fixture raises it again, and so fails this test and not the whole collection.
    metafunc.parametrize(_FIXTURE, targets, indirect=True)


@pytest.fixture
def anylane_target(request: pytest.FixtureRequest) -> Iterator[str]:
    """Makes each target current in turn, and gives its name: those of --anylane-targets, or else every usable one."""
    import anylane

    runner: Any = request.config.pluginmanager.get_plugin(_RUNNER)
    target = getattr(request, "param", None) or getattr(request.node.parent, _FIXTURE, None)
    target = target or (runner.targets if runner else _usable_targets())[0]
    with anylane.use(target) as name, pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANYLANE_TARGET", name)  # for the threads and processes that the test starts
        yield name
