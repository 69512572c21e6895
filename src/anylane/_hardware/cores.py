"""How many cores this process may really use."""

import math
import os

from . import cgroups


def available(root: str = "") -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cgroups.cpu_quota(root)))
