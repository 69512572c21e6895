"""Class names for `anylane infer`."""

import json
import re
from typing import Any

from .._base.files import read_text
from .failure import CommandFailed, reason

_MAX_BYTES = 1 << 26


def read_labels(path: str) -> dict[int, str]:
    """Reads a name from each line, or JSON: a list, a mapping in either direction, or a hub's config.json."""
    try:
        text = read_text(path, _MAX_BYTES)
        if path.lower().endswith(".json"):
            return _from_json(json.loads(text))
        return dict(enumerate(line.strip() for line in re.split(r"\r\n|\r|\n", text.rstrip())))
    except (OSError, ValueError, RecursionError) as error:
        raise CommandFailed(f"cannot read labels from {path}: {reason(error)}") from None


def _from_json(names: Any) -> dict[int, str]:
    if isinstance(names, dict):
        names = names.get("id2label", names)
    if isinstance(names, list):
        pairs: Any = enumerate(names)
    elif isinstance(names, dict) and all(type(value) is int for value in names.values()):
        pairs = ((index, name) for name, index in names.items())
    elif isinstance(names, dict) and all(key.strip().isdecimal() for key in names):
        pairs = names.items()
    else:
        raise ValueError('expected a list of names, a mapping between numbers and names, or an "id2label" entry')
    return {int(index): str(name[-1] if isinstance(name, list) and name else name) for index, name in pairs}


def match_classes(labels: dict[int, str], classes: int) -> list[str]:
    """Returns each class's name. Labels may be numbered from 0 or from 1, and may have blank lines among them."""
    if len(labels) != classes and len(written := [name for _, name in sorted(labels.items()) if name]) == classes:
        return written
    numbers = sorted(labels)
    if numbers in (list(range(classes)), list(range(1, classes + 1))):
        return [labels[number] for number in numbers]
    if numbers == list(range(1, classes)):  # class 0 is the background
        return ["", *(labels[number] for number in numbers)]
    if len(labels) == classes:
        raise CommandFailed(
            f"the labels are numbered {numbers[0]} to {numbers[-1]}, and the model has {classes} classes"
        )
    raise CommandFailed(f"there are {len(labels)} labels, and the model has {classes} classes")
