"""The tuning file: for each device and driver, the settings that `anylane tune` found for each configuration.

    {"format": 1, "devices": {"NAME | PLATFORM | DRIVER": {"CONFIGURATION": [128, 1]}}}

A setting counts only if it is among its configuration's candidates, so no file can make a kernel go out of bounds.
"""

import functools
import json
import os
from collections.abc import Mapping
from typing import Any

from ..._base.errors import ValidationError

FORMAT = 1
MAX_BYTES = 16 << 20

Settings = Mapping[str, tuple[int, ...]]


def path() -> str | None:
    if chosen := os.environ.get("ANYLANE_TUNING"):
        return os.path.abspath(os.path.expanduser(chosen))
    import platformdirs

    try:
        folder = platformdirs.user_data_dir("anylane", appauthor=False)
    except (KeyError, OSError, RuntimeError):
        return None
    return os.path.join(folder, "tuning.json") if os.path.isabs(folder) else None


def _validate(data: Any) -> dict[str, dict[str, tuple[int, ...]]]:
    if not isinstance(data, dict) or type(data.get("format")) is not int:
        raise ValueError("it has no format number")
    if data["format"] != FORMAT:
        raise ValueError(f"it has format {data['format']}, and this anylane reads format {FORMAT}")
    devices = data.get("devices")
    if not isinstance(devices, dict) or not all(isinstance(each, dict) for each in devices.values()):
        raise ValueError("it has no table of devices")
    for settings in devices.values():
        for name, setting in settings.items():
            if not isinstance(setting, list) or not all(type(number) is int for number in setting):
                raise ValueError(f"the setting of {name[:80]!r} is not a list of whole numbers")
    return {device: {name: tuple(each) for name, each in settings.items()} for device, settings in devices.items()}


@functools.lru_cache(4)
def _parse(file: str, *state: int) -> dict[str, dict[str, tuple[int, ...]]]:
    try:
        if not os.path.isfile(file):
            raise ValueError("it is not a regular file")
        with open(file, "rb") as stream:
            text = stream.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
        return _validate(json.loads(text))
    except (OSError, ValueError, RecursionError) as error:
        advice = "Delete it, or set ANYLANE_TUNING to another"
        raise ValidationError(f"the tuning file {file} cannot be used: {error}. {advice}") from None


def read(file: str | None) -> dict[str, dict[str, tuple[int, ...]]]:
    """Returns the settings by device. A file that is not there holds none."""
    try:
        state = os.stat(file or "")
    except OSError:
        return {}
    return _parse(file, state.st_ino, state.st_mtime_ns, state.st_size)


def merge(file: str, device: str, settings: Settings) -> bytes:
    """Returns the content of the file with these settings added."""
    devices = dict(read(file))
    devices[device] = {**devices.get(device, {}), **settings}
    tables = (
        f"{json.dumps(name)}: {{\n"
        + ",\n".join(f"  {json.dumps(k)}: {list(v)}" for k, v in sorted(each.items()))
        + "\n}"
        for name, each in devices.items()
    )
    return f'{{"format": {FORMAT}, "devices": {{\n{", ".join(tables)}}}}}\n'.encode()
