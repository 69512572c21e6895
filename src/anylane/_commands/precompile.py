"""`anylane precompile`: a bundle of kernels for every variant."""

import multiprocessing
import pickle
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NamedTuple

import cloudpickle
from tqdm import tqdm

from .._hardware import cores
from .._runtimes.cpu import dry_run, loader
from .._runtimes.cpu.cache_key import CacheKey
from .._runtimes.cpu.loader import KernelRequest
from .._storage import bundles, shipped
from .failure import CommandFailed, printable
from .outputs import Outputs
from .subjects import files_read, lowerings_of, lowerings_of_program

SYSTEMS = {"linux": "linux", "windows": "win32"}
_WORTH_A_PROCESS = 4  # kernels, against the second that one takes to start


class Job(NamedTuple):
    request: KernelRequest
    key: CacheKey
    system: str

    @property
    def entry(self) -> str:
        return self.request.bundle_entry(self.key.key, self.system)


def _compiled(jobs: Sequence[Job]) -> dict[str, bytes]:
    return {job.entry: loader.object_code(*job) for job in jobs}


def _compiled_elsewhere(jobs: bytes) -> dict[str, bytes]:
    return _compiled(pickle.loads(jobs))


def _batches(jobs: Sequence[Job], processes: int) -> Iterator[dict[str, bytes]]:
    """Kernels of one name go to one process, where variants and systems share the slower half of compiling."""
    groups: dict[str, list[Job]] = {}
    for job in jobs:
        groups.setdefault(job.request.name, []).append(job)
    processes = min(processes, len(groups) // _WORTH_A_PROCESS, 61)  # the most that Windows can wait for
    if processes < 2:
        yield from (_compiled([job]) for job in jobs)
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
    try:
        longest_first = sorted(groups.values(), key=len, reverse=True)
        for done in as_completed([pool.submit(_compiled_elsewhere, cloudpickle.dumps(g)) for g in longest_first]):
            yield done.result()
    except BrokenProcessPool:
        raise CommandFailed("a compiling process died, perhaps for want of memory: try --jobs 1") from None
    finally:
        pool.shutdown(cancel_futures=True)


def compile_all(
    requests: Sequence[KernelRequest], systems: Sequence[str], processes: int
) -> tuple[dict[str, bytes], dict[str, str]]:
    """Returns a bundle's entries, and the digests of their sources."""
    every_job = (Job(request, request.cache_key(system), system) for request in requests for system in systems)
    jobs = {job.key.key: job for job in every_job}  # Kernels with identical code share an entry.
    entries, sources, missing = {}, dict[str, str](), []
    for key, job in jobs.items():
        sources |= job.key.sources
        if code := shipped.find(key, job.system, job.request.variant) or loader.read_cached(job.request, key):
            entries[job.entry] = code
        else:
            missing.append(job)
    total = len(entries) + len(missing)
    with tqdm(total=total, initial=len(entries), unit="kernel", disable=None, leave=False) as progress:
        for batch in _batches(missing, processes):
            entries |= batch
            progress.update(len(batch))
    return entries, sources


def precompile(options: Any) -> None:
    systems = list(dict.fromkeys(SYSTEMS[name] for name in options.system or ())) or [sys.platform]
    outputs = Outputs(options.overwrite, files_read([*options.subjects, *options.program], options.input or []))
    outputs.claim(options.output)
    lowerings = lowerings_of(options.subjects, options.input or [], options.exact)
    if options.program:
        lowerings += lowerings_of_program(options.program, options.exact)
    requests = [*dry_run.find_kernels(lowerings), *dry_run.scheduler_kernels()]
    outputs.add_inputs(
        files_read([*options.subjects, *options.program], options.input or [])
    )  # which now has the imported modules
    entries, sources = compile_all(requests, systems, options.jobs or cores.available())
    with outputs.open(options.output) as file:
        bundles.write(file, entries, sources)
        size = file.tell()
    variants = ", ".join(dict.fromkeys(request.variant for request in requests))
    summary = f"{len(entries)} kernels, {size / 1e6:.1f} MB, for {variants} on {' and '.join(systems)}"
    print(printable(f"Wrote {options.output}: {summary}."))
