"""Lets threadpoolctl, where it is installed, see and limit anylane's threads."""

import contextlib

from .. import __version__
from .._base.errors import ValidationError
from . import threads

with contextlib.suppress(ImportError, AttributeError):  # before 3.2 it cannot be extended
    import _ctypes

    import threadpoolctl

    class _Controller(threadpoolctl.LibController):
        user_api = internal_api = "anylane"
        # It finds a pool by its shared library. Ours has none, so it names one that threadpoolctl itself has loaded.
        filename_prefixes = ("_ctypes.",) if hasattr(_ctypes, "__file__") else ("libc.so", "ld-musl", "libsystem_c.")

        def get_num_threads(self) -> int:
            try:
                return threads.get_num_threads()
            except ValidationError:  # in ANYLANE_NUM_THREADS, which is no reason for another library to fail
                return 1

        def set_num_threads(self, num_threads: int) -> None:
            threads.set_num_threads(None)  # so that restoring the default leaves it a default
            if num_threads != self.get_num_threads():
                threads.set_num_threads(min(max(num_threads, 1), threads.MAX_THREADS))

        def get_version(self) -> str:
            return __version__

    threadpoolctl.register(_Controller)
