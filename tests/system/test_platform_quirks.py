"""Faults of platforms that the tests cannot run on, checked through stand-ins."""

import types

import llvmlite.binding
import numpy as np
import pytest

import anylane as al
from anylane._hardware import cpu, opencl as opencl_devices
from anylane._runtimes.opencl.device import open_device


@pytest.mark.parametrize(("release", "keeps_avx512"), [("20.6.0", False), ("21.2.0", False), ("21.3.0", True)])
def test_macos_before_12_2_gets_no_avx512(release, keeps_avx512, monkeypatch):
    monkeypatch.setattr(llvmlite.binding, "get_host_cpu_features", lambda: {"avx2": True, "avx512f": True})
    monkeypatch.setattr(cpu, "sys", types.SimpleNamespace(platform="darwin", maxsize=2**63 - 1))
    monkeypatch.setattr("platform.release", lambda: release)
    features = cpu.ask_llvm().features
    assert "avx2" in features and ("avx512f" in features) == keeps_avx512


@pytest.mark.parametrize(("extensions", "is_refused"), [("cl_khr_fp16", True), ("cles_khr_int64", False)])
def test_an_embedded_device_needs_64_bit_integers(extensions, is_refused):
    device = types.SimpleNamespace(
        available=True,
        compiler_available=True,
        endian_little=True,
        version="OpenCL 1.2",
        profile="EMBEDDED_PROFILE",
        extensions=extensions,
        platform=types.SimpleNamespace(name="Vivante"),
    )
    assert ("64-bit integers" in (opencl_devices.why_unusable(device) or "")) == is_refused


def test_a_buffer_of_exactly_the_largest_size_is_not_rounded_up(opencl, monkeypatch):
    largest = 1_000_003
    device = open_device(al.to_device(np.uint8([0]), "opencl").target)
    monkeypatch.setattr(device, "_largest_buffer", largest)
    assert device.allocate(largest).size == largest
    with pytest.raises(al.ResourceError, match=f"at most {largest} bytes"):
        device.allocate(largest + 1)
