"""The progress bar that a long wait for the compiler shows."""

import io
import sys
import threading

import pytest

from anylane._runtimes.cpu import progress


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty, self.drawn = lambda: is_terminal, threading.Event()

    def flush(self):
        self.drawn.set()


def test_a_long_wait_is_shown_on_a_terminal_and_then_cleared(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Screen(True))
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    threads = threading.active_count()
    with progress.compiling("conv_direct"):
        while "conv_direct" not in screen.getvalue():
            assert screen.drawn.wait(60)
    assert "anylane is compiling" in screen.getvalue() and screen.getvalue().endswith(" \r")
    assert threading.active_count() == threads


@pytest.mark.parametrize(("is_terminal", "delay"), [(False, 0), (True, 3600)])
def test_a_file_or_a_short_wait_shows_nothing(monkeypatch, is_terminal, delay):
    monkeypatch.setattr(sys, "stderr", screen := Screen(is_terminal))
    monkeypatch.setattr(progress, "_DELAY_SECONDS", delay)
    with progress.compiling("conv_direct"):
        screen.drawn.wait(0.1)
    assert not screen.getvalue()
