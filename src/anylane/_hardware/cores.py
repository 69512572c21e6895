"""How many cores this process may really use."""

import math
import os


def _read(path: str) -> str:
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _limit(folder: str) -> float:
    """The quota of one control group, version 2 or 1, in cores."""
    words = (
        _read(f"{folder}/cpu.max") or _read(f"{folder}/cpu.cfs_quota_us") + _read(f"{folder}/cpu.cfs_period_us")
    ).split()
    if len(words) == 2 and all(word.isdigit() and int(word) for word in words):
        return int(words[0]) / int(words[1])
    return math.inf


def quota(root: str = "") -> float:
    """The tightest CPU quota of this process's control group and those above it. Infinite if there is none."""
    tightest = math.inf
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        parts = [part for part in group.split("/") if part]
        for depth in range(len(parts) + 1):
            tightest = min(tightest, _limit("/".join([f"{root}/sys/fs/cgroup", controllers, *parts[:depth]])))
    return tightest


def available(root: str = "") -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, quota(root)))
