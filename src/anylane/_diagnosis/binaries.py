"""The machine code in an ELF file, a PE file, a wheel, a folder or an installed package."""

import contextlib
import importlib.util
import io
import os
import zipfile
from collections.abc import Iterator, Sequence
from importlib import metadata
from typing import IO, NamedTuple

from .._base.errors import ValidationError

LARGEST_BINARY, LARGEST_ARCHIVE = 1 << 31, 1 << 34  # bytes, once unpacked
_ELF, _PE = b"\x7fELF", b"MZ"
_ELF_MACHINES = {"EM_X86_64": "x86_64", "EM_386": "x86", "EM_AARCH64": "aarch64"}
_PE_MACHINES = {0x8664: "x86_64", 0x14C: "x86", 0xAA64: "aarch64"}


class Binary(NamedTuple):
    name: str
    architecture: str
    sections: list[tuple[int, bytes]]  # executable ones, each with its address
    problem: str | None = None


def _sliced(data: bytes, spans: list[tuple[int, int, int]]) -> list[tuple[int, bytes]]:
    if sum(size for _, _, size in spans) > len(data) or any(start + size > len(data) for _, start, size in spans):
        raise ValueError("its code is larger than the file")
    return [(address, data[start : start + size]) for address, start, size in spans]


def _elf(name: str, data: bytes) -> Binary:
    from elftools.elf.elffile import ELFFile

    elf = ELFFile(io.BytesIO(data))
    sections = (s for s in elf.iter_sections() if s["sh_flags"] & 4 and s["sh_type"] != "SHT_NOBITS")
    spans = [(s["sh_addr"], s["sh_offset"], s["sh_size"]) for s in sections] or [
        (s["p_vaddr"], s["p_offset"], s["p_filesz"]) for s in elf.iter_segments("PT_LOAD") if s["p_flags"] & 1
    ]
    return Binary(name, _ELF_MACHINES.get(elf["e_machine"], str(elf["e_machine"])), _sliced(data, spans))


def _pe(name: str, data: bytes) -> Binary:
    import pefile

    pe = pefile.PE(data=data, fast_load=True)
    code = (section for section in pe.sections if section.Characteristics & 0x20000000)
    spans = [(s.VirtualAddress, s.PointerToRawData, min(s.Misc_VirtualSize, s.SizeOfRawData)) for s in code]
    machine = pe.FILE_HEADER.Machine
    return Binary(name, _PE_MACHINES.get(machine, f"machine {machine:#x}"), _sliced(data, spans))


def _binary(name: str, file: IO[bytes], size: int) -> Binary | None:
    start = file.read(64)
    if not start.startswith((_ELF, _PE)):
        return None
    if size > LARGEST_BINARY:
        return Binary(name, "", [], "it is over 2 GiB")
    data = start + file.read(size)
    if start.startswith(_PE) and not data.startswith(b"PE\0\0", int.from_bytes(start[60:], "little")):
        return None  # text can start with those two letters
    try:
        return (_elf if start.startswith(_ELF) else _pe)(name, data)
    except ImportError:
        raise
    except Exception as error:  # a damaged file can raise nearly anything
        return Binary(name, "", [], f"it is damaged ({error})")


def _members(path: str) -> Iterator[Binary]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > LARGEST_ARCHIVE:
            raise ValueError("it unpacks to over 16 GiB")
        for member in archive.infolist():
            with archive.open(member) as file:
                if binary := _binary(member.filename, file, member.file_size):
                    yield binary


def _in_file(path: str) -> Iterator[Binary]:
    with open(path, "rb") as file:
        binary = _binary(os.path.basename(path), file, os.path.getsize(path))
    if binary and binary.problem:
        raise ValueError(binary.problem)
    if not binary and not zipfile.is_zipfile(path):
        raise ValueError("it is not an ELF file, a PE file or a wheel")
    yield from [binary] if binary else _members(path)


def _files_under(folder: str) -> list[str]:
    return sorted(os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)


def _files_of_package(name: str) -> list[str]:
    """Lists an installed package's files, with the libraries that its wheel put beside it. Imports nothing."""
    top_level, paths = name.partition(".")[0], []
    for distribution in metadata.packages_distributions().get(top_level, [name]):
        with contextlib.suppress(metadata.PackageNotFoundError):
            paths += [str(file.locate()) for file in metadata.files(distribution) or ()]
    if top_level.isidentifier() and (spec := importlib.util.find_spec(top_level)):
        paths += [path for folder in spec.submodule_search_locations or () for path in _files_under(folder)]
        paths += [spec.origin] if spec.origin else []
    if not paths:
        raise ValueError("there is no such file, folder or installed package")
    return paths


def _in_files(paths: Sequence[str]) -> Iterator[Binary]:
    for path in filter(os.path.isfile, dict.fromkeys(map(os.path.realpath, paths))):
        try:
            with open(path, "rb") as file:
                binary = _binary(path, file, os.path.getsize(path))
        except OSError as error:
            binary = Binary(path, "", [], f"it cannot be read ({error.strerror})")
        if binary:
            yield binary


def find(subject: str) -> Iterator[Binary]:
    """Yields the binaries in a file, a folder or an installed package. Archives inside those are not opened."""
    try:
        if os.path.isfile(subject):
            yield from _in_file(subject)
        else:
            yield from _in_files(_files_under(subject) if os.path.isdir(subject) else _files_of_package(subject))
    except Exception as error:
        raise ValidationError(f"cannot scan {subject}: {getattr(error, 'strerror', None) or error}") from None
