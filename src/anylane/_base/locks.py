"""The lock around everything that happens once: detection, compiling, loading and starting threads."""

import logging  # noqa: F401
import os
import threading

setup = threading.RLock()

if hasattr(os, "register_at_fork"):
    # A fork waits for setup in other threads to end, so the child inherits no held lock or half-made compiler.
    # Setup logs, so this must come before logging takes its own lock for the fork, which means registering after it.
    os.register_at_fork(before=setup.acquire, after_in_parent=setup.release, after_in_child=setup.release)
