"""Makes the images and samplers that a user's OpenCL kernel takes."""

from typing import TYPE_CHECKING, Any

from ..._base.errors import TargetUnavailable
from ..operand import Operand
from ._import import cl
from .arguments import Image, Sampler
from .signature import Parameter

if TYPE_CHECKING:
    from .builder import OpenCLBuilder

_ORDERS = {1: "R", 2: "RG", 4: "RGBA"}
# The channel type for each access that OpenCL defines, by the suffix of read_image and write_image.
_CHANNEL_TYPES = {
    "uint8": {"ui": "UNSIGNED_INT8", "f": "UNORM_INT8"},
    "int8": {"i": "SIGNED_INT8", "f": "SNORM_INT8"},
    "uint16": {"ui": "UNSIGNED_INT16", "f": "UNORM_INT16"},
    "int16": {"i": "SIGNED_INT16", "f": "SNORM_INT16"},
    "uint32": {"ui": "UNSIGNED_INT32"},
    "int32": {"i": "SIGNED_INT32"},
    "float16": {"f": "HALF_FLOAT"},
    "float32": {"f": "FLOAT"},
}
_ADDRESSING_MODES = ("none", "clamp_to_edge", "clamp", "repeat", "mirrored_repeat")


def require_images(build: "OpenCLBuilder") -> None:
    if not build.device.handle.image_support:
        raise TargetUnavailable(f"target {build.target!r} is unavailable: {build.device.info.name} has no images")


def _suffixes(accesses: set[str]) -> set[str]:
    """Half-precision accesses count as float ones."""
    return {access.partition("_image")[2].replace("h", "f") for access in accesses}


def make_sampler(build: "OpenCLBuilder", parameter: Parameter, value: Any) -> Any:
    is_sampler = isinstance(value, Sampler)
    if not is_sampler or value.addressing not in _ADDRESSING_MODES or value.filter not in ("nearest", "linear"):
        expected = f"a Sampler, with addressing from {_ADDRESSING_MODES} and a nearest or linear filter"
        raise parameter.refusal(expected, value)
    if value.addressing.endswith("repeat") and not value.normalized_coordinates:
        raise parameter.refusal("normalized_coordinates=True, without which OpenCL leaves repeating undefined", value)
    if value.filter == "linear" and (accesses := parameter.image_accesses()) and "f" not in _suffixes(accesses):
        raise parameter.refusal(f"filter='nearest', the only one that OpenCL defines for {min(accesses)}", value)
    addressing = getattr(cl.addressing_mode, value.addressing.upper())
    filtering = getattr(cl.filter_mode, value.filter.upper())
    return cl.Sampler(build.device.context, bool(value.normalized_coordinates), addressing, filtering)


def _channel_type(parameter: Parameter, operand: Operand, normalized: bool | None) -> str:
    """Chooses the format that suits the kernel's accesses, and what an `Image` says, if there is one."""
    formats, accesses = _CHANNEL_TYPES[operand.dtype.name], parameter.image_accesses()
    used, calls = _suffixes(accesses or set()), " and ".join(sorted(accesses or ()))
    if used and not used & formats.keys():
        dtypes = [dtype for dtype, suffixes in _CHANNEL_TYPES.items() if used & suffixes.keys()]
        functions = " or ".join(f"{min(accesses or ()).partition('_')[0]}_image{suffix}" for suffix in formats)
        advice = f"Convert the array, or use {functions} in the kernel"
        raise parameter.refusal(f"a type that OpenCL defines {calls} for ({', '.join(dtypes)})", operand, advice)
    if normalized is None:
        if len(used) > 1 or (accesses is None and len(formats) > 1):
            reason = f"the kernel calls {calls} on it" if used else "how the kernel accesses it cannot be told"
            advice = "Write Image(array, normalized=True) for read_imagef and write_imagef, or False for the others"
            raise parameter.refusal(f"an Image, since {reason}", operand, advice)
        return formats[min(used)] if used else next(iter(formats.values()))
    suffix = "f" if operand.dtype.kind == "f" or normalized else "ui" if operand.dtype.kind == "u" else "i"
    if suffix not in formats:
        raise parameter.refusal("8-bit or 16-bit integers, the only ones that OpenCL normalizes", operand)
    if used and suffix not in used:
        raise parameter.refusal(f"Image(array, normalized={not normalized}), since the kernel calls {calls}", operand)
    return formats[suffix]


def make_image(build: "OpenCLBuilder", parameter: Parameter, argument: Any) -> Any:
    operand, normalized = (
        (argument.array, bool(argument.normalized)) if isinstance(argument, Image) else (argument, None)
    )
    channels = (*operand.shape, 1)[2] if isinstance(operand, Operand) and len(operand.shape) in (2, 3) else 0
    if channels not in _ORDERS or operand.dtype.name not in _CHANNEL_TYPES or not operand.size:
        raise parameter.refusal(f"an image of 1, 2 or 4 channels, of {', '.join(_CHANNEL_TYPES)}", operand)
    if build.is_writable(operand) != parameter.is_written_image:
        raise parameter.refusal("a Spec, for a result" if parameter.is_written_image else "an array to read", operand)
    device, (height, width) = build.device, operand.shape[:2]
    order, kind = _ORDERS[channels], _channel_type(parameter, operand, normalized)
    wanted = cl.ImageFormat(getattr(cl.channel_order, order), getattr(cl.channel_type, kind))
    flags, unavailable = cl.mem_flags.READ_WRITE, f"target {build.target!r} is unavailable: {device.info.name}"
    if wanted not in cl.get_supported_image_formats(device.context, flags, cl.mem_object_type.IMAGE2D):
        raise TargetUnavailable(f"{unavailable} has no images of format {order}, {kind}, for {parameter.label}")
    if width > device.handle.image2d_max_width or height > device.handle.image2d_max_height:
        raise TargetUnavailable(f"{unavailable} has no images as large as {width}x{height}, for {parameter.label}")
    create = getattr(cl, "create_image", cl.Image)
    return create(device.context, flags, wanted, shape=(width, height))
