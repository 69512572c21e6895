"""Limits that a container or a service manager sets through Linux's control groups, in version 1 or 2."""

import math
from collections.abc import Iterator


def _read(path: str) -> str:
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _folders(controller: str, root: str) -> Iterator[str]:
    """Yields where the limits of this process's group, and of those above it, may be."""
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        listed, _, group = line.partition(":")[2].partition(":")
        controllers = listed.split(",")
        if listed and controller not in controllers:
            continue
        parts = [part for part in group.split("/") if part]
        # Version 1 may be mounted under its controllers' names in another order, or under each one's own.
        for mount in {listed, ",".join(sorted(controllers)), controller if listed else ""}:
            yield from ("/".join([f"{root}/sys/fs/cgroup", mount, *parts[:depth]]) for depth in range(len(parts) + 1))


def _positive_numbers(text: str) -> list[int]:
    return [int(word) for word in text.split() if word.isdigit() and int(word)]


def cpu_quota(root: str = "") -> float:
    """Returns the tightest CPU quota, in cores. It is infinite if there is none."""
    quotas = [math.inf]
    for folder in _folders("cpu", root):
        version_1 = _read(f"{folder}/cpu.cfs_quota_us") + _read(f"{folder}/cpu.cfs_period_us")
        if len(numbers := _positive_numbers(_read(f"{folder}/cpu.max") or version_1)) == 2:
            quotas.append(numbers[0] / numbers[1])
    return min(quotas)


def memory_limit(root: str = "") -> float:
    """Returns the tightest memory limit, in bytes. It is infinite if there is none."""
    texts = (_read(f"{each}/memory.max") or _read(f"{each}/memory.limit_in_bytes") for each in _folders("memory", root))
    return min((number for text in texts for number in _positive_numbers(text)), default=math.inf)
