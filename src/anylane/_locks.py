"""The lock around everything that happens once: detection, compiling, loading and starting threads."""

import os
import threading

setup = threading.RLock()

if hasattr(os, "register_at_fork"):
    # A fork waits for setup in other threads to end, so the child inherits no held lock or half-made compiler.
    os.register_at_fork(before=setup.acquire, after_in_parent=setup.release, after_in_child=setup.release)
