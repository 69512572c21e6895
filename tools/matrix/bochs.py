"""Runs anylane's programs in the Bochs emulator, which has AVX-512, on this process's own memory.

Each gigabyte of the address space that is in use gets a physical gigabyte, whose pages are filled in when touched.
"""

import functools
import mmap
from typing import Any

import bochscpu
import bochscpu.cpu
import bochscpu.memory
import numpy as np
from anylane.cpu_variants.runtime import scheduler
from anylane.cpu_variants.variants import VARIANTS

from anylane._hardware import cpu
from anylane._runtimes.cpu import loader, native_tables, program

_PAGE, _GIGABYTE = 1 << 12, 1 << 30
_PRESENT, _LARGE = 0x63, 0x80  # writable, and already accessed and dirty
_BREAKPOINT = 3


class Machine:
    def __init__(self) -> None:
        self._tables = np.frombuffer(mmap.mmap(-1, 1024 * _PAGE), np.uint64).reshape(-1, 512)  # physical gigabyte 0
        self._stack = np.frombuffer(mmap.mmap(-1, 1 << 20), np.uint64)
        self._stop = np.uint8([0xCC])
        self._gigabytes, self._used = [self._tables.ctypes.data], 1
        self._session, self._hook, self._fault = bochscpu.Session(), bochscpu.Hook(), (0, 0)
        self._session.missing_page_handler = self._fill
        self._hook.exception = self._hook.interrupt = self._halt

    def _fill(self, physical: int) -> None:
        page = physical & -_PAGE
        bochscpu.memory.page_insert(page, self._gigabytes[page // _GIGABYTE] + page % _GIGABYTE)

    def _halt(self, session: Any, _: int, vector: int, *code: int) -> None:
        self._fault = self._fault if any(self._fault) else (vector, session.cpu.rip)
        session.stop()

    def _below(self, table: int, index: int) -> int:
        if not self._tables[table, index]:
            self._tables[table, index], self._used = self._used * _PAGE | _PRESENT, self._used + 1
        return int(self._tables[table, index]) // _PAGE

    def _map_the_process(self) -> None:
        with open("/proc/self/maps") as file:
            spans = [[int(end, 16) for end in line.split()[0].split("-")] for line in file]
        starts = {s for low, high in spans if low < 1 << 47 for s in range(low & -_GIGABYTE, high, _GIGABYTE)}
        for start in starts - set(self._gigabytes[1:]):
            table = self._below(self._below(0, start >> 39), start >> 30 & 511)
            self._tables[table] = len(self._gigabytes) * _GIGABYTE + (np.arange(512) << 21) + _PRESENT + _LARGE
            self._gigabytes.append(start)

    def call(self, function: int, *arguments: int | bytes) -> None:
        """Calls a C function. Bytes are passed by their address."""
        self._map_the_process()
        state = bochscpu.State()
        bochscpu.cpu.set_long_mode(state)
        state.cr4 |= 1 << 9 | 1 << 10 | 1 << 18  # SSE, its exceptions, and XSAVE
        state.cr3, state.xcr0, state.mxcsr, state.mxcsr_mask, state.rflags = 0, 0xE7, 0x1F80, 0xFFFF, 2
        for name in ("cs", "ds", "es", "ss", "fs", "gs"):
            segment = bochscpu.Segment()
            segment.present, segment.limit = True, 0xFFFFFFFF
            segment.selector, segment.attr = (0x10, 0x209B) if name == "cs" else (0x18, 0xC093)
            setattr(state, name, segment)
        self._stack[-1] = self._stop.ctypes.data
        state.rip, state.rsp = function, self._stack[-1:].ctypes.data
        for register, value in zip(("rdi", "rsi", "rdx", "rcx", "r8"), arguments):
            setattr(state, register, np.frombuffer(value, np.uint8).ctypes.data if isinstance(value, bytes) else value)
        self._fault, self._session.cpu.state = (0, 0), state
        self._session.run([self._hook])
        if self._fault[0] != _BREAKPOINT:
            raise RuntimeError("the emulated CPU raised exception {} at {:#x}".format(*self._fault))


def take_over() -> None:
    features = cpu.Source("Bochs", VARIANTS["avx512"].features)
    cpu.this_cpu = lambda: cpu.Cpu("x86_64", features, features)
    machine, entry = Machine(), loader.address(loader.KernelRequest("scheduler", scheduler.run, None, "sse2"))
    program._load_scheduler = lambda: lambda words, arrays: machine.call(entry, words, id(arrays))
    native_tables._Entry = lambda kernel: functools.partial(machine.call, kernel)
