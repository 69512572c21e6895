"""How much memory this machine has."""

import math
import os


def installed() -> float:
    """In bytes. Infinite where the OS does not say."""
    try:
        size = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, OSError, ValueError):
        size = 0
    return size if size > 0 else math.inf
