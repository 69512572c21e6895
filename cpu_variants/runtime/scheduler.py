"""Runs a program's steps, and shares each among the worker threads, with no Python in between.

A program is int64 words: a header, the offset of each temporary in the workspace, and the steps. A step has its
function, range, grain, threads, estimated time and counted arguments. If the function is TASKS, each item is itself a
counted list of steps. The arguments are then the bytes that these keep before their scratch, the word at which each
list starts, and the lists.

The pool is int64 words too. One caller at a time owns it; any other runs its steps alone. The owner writes a job, marks
workers ASSIGNED, and takes chunks as they do. It then withdraws every assignment that was not taken up, so a worker
that is slow to wake delays nobody. Idle workers spin briefly, for the next step, and then sleep on a lock. An owner
that has long waited for a worker sleeps too, until that worker wakes it.

Kernels start in the standard floating-point mode, whatever the caller's is.

Each thread starts on its own partition of the items, and only then helps with the others. So from step to step it keeps
to the same part of an image, which is still in its cache.
"""

from ..simd.ops import Pointer
from .atomics import (
    atomic_add,
    atomic_read,
    atomic_replace,
    atomic_swap,
    call,
    float_mode,
    pause,
    set_float_mode,
    standard_float_mode,
    words_at,
)

# The pool. Words that different threads write are 128 bytes apart.
OWNED, WORKERS, ACQUIRE, RELEASE, OWNER_LOCK = range(5)
STEP, BASES, SCRATCH, SCRATCH_BYTES, PARTITIONS = range(16, 21)
OWNER, FIRST_WORKER, WORKER_WORDS = 32, 48, 16

# A worker. The owner has the last two as well.
STATE, LOCK, POOL, NUMBER = range(4)
NEXT_ITEM, LAST_ITEM = 8, 9
IDLE, ASSIGNED, RUNNING, AWAITED, ASLEEP = range(5)

# A program's header. The workspace starts with room for the table of bases.
POOL_ADDRESS, TUPLE_ITEMS, ARRAY_DATA, ARRAY_COUNT, TEMPORARY_COUNT = range(5)
STEP_COUNT, SCRATCH_START, THREAD_SCRATCH, TEMPORARIES = range(5, 9)

# A step.
FUNCTION, FIRST, ITEMS, GRAIN, THREADS, ITEM_NANOSECONDS, ARGUMENT_WORDS, ARGUMENTS = range(8)
TASKS = 0

SPINS = 4000  # about 0.1 ms


def _run_items(address: int, bases: int, scratch: int, begin: int, end: int) -> None:
    """Runs a range of one step's work items on this thread."""
    function, arguments = words_at(address)[FUNCTION], address + 8 * ARGUMENTS
    if function != TASKS:
        call(function, arguments, bases, scratch, begin, end)
        return
    for task in range(begin, end):
        at = arguments + 8 * words_at(arguments)[1 + task] + 8
        for _ in range(words_at(at - 8)[0]):
            step = words_at(at)
            call(step[FUNCTION], at + 8 * ARGUMENTS, bases, scratch + words_at(arguments)[0], 0, step[ITEMS])
            at += 8 * (ARGUMENTS + step[ARGUMENT_WORDS])


def _take_chunks(pool: Pointer, number: int) -> None:
    """Runs chunks of the current step until none is left, starting in this thread's own partition."""
    step = words_at(pool[STEP])
    scratch = pool[SCRATCH] + number * pool[SCRATCH_BYTES]
    for turn in range(number, number + pool[PARTITIONS]):
        partition = pool + (OWNER + turn % pool[PARTITIONS] * WORKER_WORDS)
        while atomic_read(partition, NEXT_ITEM) < partition[LAST_ITEM]:
            begin = atomic_add(partition, NEXT_ITEM, step[GRAIN])
            end = min(begin + step[GRAIN], partition[LAST_ITEM])
            if begin < end:
                _run_items(pool[STEP], pool[BASES], scratch, begin, end)


def work(worker_address: int) -> None:
    """Runs a worker thread's loop, which never ends."""
    worker = words_at(worker_address)
    pool = words_at(worker[POOL])
    set_float_mode(standard_float_mode())  # a thread starts with its creator's
    spins = 0
    while spins >= 0:
        spins += 1
        if atomic_read(worker, STATE) == ASSIGNED and atomic_replace(worker, STATE, ASSIGNED, RUNNING):
            _take_chunks(pool, worker[NUMBER])
            if atomic_swap(worker, STATE, IDLE) == AWAITED:
                call(pool[RELEASE], pool[OWNER_LOCK], 0, 0, 0, 0)
            spins = 0
        elif spins > SPINS and atomic_replace(worker, STATE, IDLE, ASLEEP):
            call(pool[ACQUIRE], worker[LOCK], 1, 0, 0, 0)
            spins = 0
        pause()


def _run_in_parallel(pool: Pointer, helpers: int) -> None:
    """Shares the current step with some workers, and returns when all of it is done."""
    step, pool[PARTITIONS] = words_at(pool[STEP]), helpers + 1
    for number in range(helpers + 1):
        partition = pool + (OWNER + number * WORKER_WORDS)
        partition[NEXT_ITEM] = step[FIRST] + (step[ITEMS] * number + helpers) // (helpers + 1)
        partition[LAST_ITEM] = step[FIRST] + (step[ITEMS] * (number + 1) + helpers) // (helpers + 1)
    for index in range(helpers):
        worker = pool + (FIRST_WORKER + index * WORKER_WORDS)
        if atomic_swap(worker, STATE, ASSIGNED) == ASLEEP:
            call(pool[RELEASE], worker[LOCK], 0, 0, 0, 0)
    _take_chunks(pool, 0)
    for index in range(helpers):
        worker = pool + (FIRST_WORKER + index * WORKER_WORDS)
        atomic_replace(worker, STATE, ASSIGNED, IDLE)
        spins = 0
        while atomic_read(worker, STATE) == RUNNING:
            spins += 1
            pause()
            if spins > 4 * SPINS and atomic_replace(worker, STATE, RUNNING, AWAITED):  # it may need this very core
                call(pool[ACQUIRE], pool[OWNER_LOCK], 1, 0, 0, 0)


def run(program_address: int, tuple_address: int) -> None:
    """Runs every step of a program, on the arrays in a Python tuple."""
    header = words_at(program_address)
    pool, arrays = words_at(header[POOL_ADDRESS]), words_at(tuple_address + header[TUPLE_ITEMS])
    array_count, data_offset, scratch_bytes = header[ARRAY_COUNT], header[ARRAY_DATA], header[THREAD_SCRATCH]
    workspace = words_at(arrays[array_count] + data_offset)[0]
    scratch = workspace + header[SCRATCH_START]
    bases = words_at(workspace)
    bases[0] = 0
    for index in range(array_count):
        bases[1 + index] = words_at(arrays[index] + data_offset)[0]
    for index in range(header[TEMPORARY_COUNT]):
        bases[1 + array_count + index] = workspace + header[TEMPORARIES + index]

    callers_mode = float_mode()
    set_float_mode(standard_float_mode())
    address = program_address + 8 * (TEMPORARIES + header[TEMPORARY_COUNT])
    for _ in range(header[STEP_COUNT]):
        step = words_at(address)
        if step[THREADS] > 1 and atomic_replace(pool, OWNED, 0, 1):
            pool[STEP], pool[BASES], pool[SCRATCH], pool[SCRATCH_BYTES] = address, workspace, scratch, scratch_bytes
            _run_in_parallel(pool, min(step[THREADS] - 1, pool[WORKERS]))
            atomic_swap(pool, OWNED, 0)
        else:
            _run_items(address, workspace, scratch, step[FIRST], step[FIRST] + step[ITEMS])
        address += 8 * (ARGUMENTS + step[ARGUMENT_WORDS])
    set_float_mode(callers_mode)
