"""ONNX Runtime's execution providers, as anylane's targets. A provider for a GPU means OpenCL."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from .._core import checks
from .._core.checks import BadArgument, short_repr
from .._hardware import opencl
from .._runtimes.targets import device_name

CPU = "CPUExecutionProvider"
OPENCL = "OpenCLExecutionProvider"
_GLES = "OpenGLESExecutionProvider"
_GPU_PROVIDERS = tuple(
    f"{name}ExecutionProvider"
    for name in ("CUDA", "Tensorrt", "NvTensorRTRTX", "ROCM", "MIGraphX", "Dml", "CoreML", "WebGpu")
)


def _gpu_numbers() -> list[int]:
    """Returns the numbers of the OpenCL devices that are GPUs."""
    return [number for number, device in enumerate(opencl.listing()[0]) if device.kind == "GPU"]


def get_available_providers() -> list[str]:
    """Returns the providers that can run here, the preferred one first. OpenCL is among them if there is a GPU."""
    return [OPENCL, CPU] if _gpu_numbers() else [CPU]


def get_all_providers() -> list[str]:
    """Returns the names of the providers that choose a target."""
    return [*_GPU_PROVIDERS, OPENCL, CPU]


def get_device() -> str:
    """Returns "GPU" if OpenCL has one, and otherwise "CPU"."""
    return "GPU" if _gpu_numbers() else "CPU"


def provider_of(target: str) -> str:
    return _GLES if target == "gles" else OPENCL if device_name(target) else CPU


def gpu_target(device_id: Any, may_be_any_device: bool = False) -> str | None:
    """Returns the target of one of the GPUs, or None if there are none. Other OpenCL devices may stand in for them."""
    numbers = _gpu_numbers() or (list(range(len(opencl.listing()[0]))) if may_be_any_device else [])
    if not numbers:
        return None
    index = (
        int(device_id) if isinstance(device_id, str) and device_id.isdecimal() and len(device_id) < 10 else device_id
    )
    number = numbers[checks.integer("device_id", index, 0, len(numbers) - 1)]
    return f"opencl:{number}" if number else "opencl"


def _with_options(providers: Any, provider_options: Any) -> list[tuple[str, Mapping[str, Any]]]:
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise BadArgument("providers", "a list of names, or of (name, options)", short_repr(providers))
    if provider_options and (not isinstance(provider_options, Sequence) or len(provider_options) != len(providers)):
        raise BadArgument("provider_options", "a dictionary for each provider", short_repr(provider_options))
    pairs = []
    for provider, options in zip(providers, provider_options or [{}] * len(providers)):
        pair = tuple(provider) if isinstance(provider, tuple | list) else (provider, options)
        if len(pair) != 2 or not isinstance(pair[0], str) or not isinstance(pair[1], Mapping):
            raise BadArgument("providers", "names, each with a dictionary of options", short_repr(pair))
        pairs.append((pair[0], pair[1]))
    return pairs


def target_of(providers: Any, provider_options: Any) -> str | None:
    """Returns the target of the first provider that can run here, or None for the CPU's. It warns of those before."""
    for name, options in _with_options(providers or (), provider_options if providers else None):
        if name == CPU:
            break
        is_gpu = name == OPENCL or name in _GPU_PROVIDERS
        if is_gpu and (target := gpu_target(options.get("device_id", 0), may_be_any_device=name == OPENCL)):
            return target
        reason = "OpenCL has no GPU here" if is_gpu else "anylane has no such provider"
        warnings.warn(f"{name} is passed over, since {reason}", stacklevel=3)
    return None
