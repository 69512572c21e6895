"""`anylane cache`. Imports neither NumPy nor numba."""

from collections import Counter
from typing import Any

from .._storage import cache as _cache
from .failure import CommandFailed, printable, reason


def cache(options: Any) -> None:
    folder, entries = _cache.directory(), _cache.entries()
    if folder is None:
        raise CommandFailed("there is no cache, because there is no home folder: set ANYLANE_CACHE_DIR")
    total = f"{len(entries)} entries, {sum(entry.size for entry in entries) / 1e6:.1f} MB"
    if options.action == "clear":
        if failures := _cache.remove(entries):
            raise CommandFailed(f"cannot remove {len(failures)} entries from {folder}: {reason(failures[0])}")
        print(printable(f"Removed {total} from {folder}"))
        return
    print(printable(f"{folder}: {total} of at most {_cache.limit() / 1e6:.0f} MB"))
    for group, count in sorted(Counter(entry.group for entry in entries).items()):
        size = sum(entry.size for entry in entries if entry.group == group)
        print(printable(f"  {group:<12} {count:>6} {size / 1e6:8.1f} MB"))
