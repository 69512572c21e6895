"""What became of a kernel, for its author to read."""

from typing import NamedTuple

from . import lowering
from .halo import infer_halos
from .lowering import Call


class AccessNote(NamedTuple):
    line: int
    text: str
    action: str  # "load", "store", or the atomic "add", "min" or "max"
    how: str  # "contiguous", "broadcast", "strided", "gather" or "scatter", away from the grid's edges
    is_checked: bool  # whether its indices are checked there as it runs

    def __str__(self) -> str:
        return f"line {self.line}: {self.action} {self.text}: {self.how}{', checked' if self.is_checked else ''}"


class Explanation(NamedTuple):
    """How a kernel runs for some arguments. Printing it gives a summary."""

    accesses: list[AccessNote]
    halo: dict[str, tuple[int, int]] | None  # the rows above and below, for each input that a graph's tiles crop
    python_floats: str  # the type in which they are held
    opencl: str
    vector_form: str

    def __str__(self) -> str:
        halos = ", ".join(
            f"{name} {above} above and {below} below" for name, (above, below) in (self.halo or {}).items()
        )
        tiling = (
            "Graphs cannot tile it." if self.halo is None else f"Graphs can tile it. Halos in rows: {halos or 'none'}."
        )
        return "\n".join([*map(str, self.accesses), f"Python floats are held as {self.python_floats}.", tiling])


def explain(call: Call, array_names: list[str], lanes: int) -> Explanation:
    notes, vector_forms, opencl_forms, is_checked = [], [], [], False
    for phase in call.translation.phases:
        form = lowering.vector_form(call.name, phase, lanes)
        vector_forms.append(form.source)
        follows_checks, is_checked = is_checked, is_checked or not lowering.is_proved_safe(phase, call.numbers)
        opencl_forms.append(lowering.opencl_form(phase, is_checked, follows_checks).source)
        for access, how in form.notes.items():
            has_checks = any(index.site is not None for index in access.indices)
            if access.place.line and not access.array.name.startswith("_"):  # The library has tables of its own.
                notes.append(AccessNote(access.place.line, access.place.text, access.action, how, has_checks))
    halos = infer_halos(call.translation, lowering.host_values(call.numbers))
    return Explanation(
        list(dict.fromkeys(notes)),
        None if halos is None else {array_names[position]: halo for position, halo in halos.items()},
        "float64" if call.translation.has_float64 else "float32",
        "\n".join(opencl_forms),
        "\n".join(vector_forms),
    )
