"""Whatever a host function is given, it either works or names what is wrong."""

import inspect

import numpy as np
import pytest

import anylane as al
from write_stubs import find_host_functions

SQUARE = [[0, 0], [4, 0], [4, 4], [0, 5]]
VALID = {
    **dict.fromkeys(["points", "polygons", "source", "destination"], SQUARE),
    **dict.fromkeys(["start", "end", "corner", "opposite", "center", "point"], (1, 2)),
    **dict.fromkeys(["color", "radius", "tolerance", "degrees", "size"], 3),
    "image": np.zeros((6, 6), np.uint8),
    "matrix": np.eye(3),
    "moments": np.ones((4, 4)),
    "rectangle": ((0, 0), (1, 2), 30),
    "shape": "cross",
}
NONSENSE = [None, "x", -1, 0, 2.5, 1e30, 10**400, np.nan, 1j, (), [[]], [1, "x"], [[1], [1, 2]], {}, np.ones((2, 2, 2))]
NONSENSE += [[[np.nan, 0]] * 4, [[3e38, -3e38], [0, 0], [1, 1e-300], [5, 2]], np.ones((4, 2))]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Powers of huge coordinates overflow.
@pytest.mark.parametrize("name", find_host_functions())
def test_any_argument_is_accepted_or_refused_by_name(name):
    function = getattr(al, name)
    parameters = inspect.signature(function).parameters
    given = {each: VALID[each] for each, parameter in parameters.items() if parameter.default is parameter.empty}
    given |= {"source": SQUARE[:3], "destination": SQUARE[:3]} if name == "affine_matrix" else {}
    given |= {"iterations": 5} if name == "fit_transform" else {}
    function(**given)
    refusals = []
    for parameter in parameters:
        for value in NONSENSE:
            try:
                function(**given | {parameter: value})
            except al.ValidationError as error:
                refusals.append(str(error))
    assert refusals and all(each.startswith(f"{name}: ") and ": expected " in each for each in refusals)
