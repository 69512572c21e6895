"""Fixtures for comparing the detection operators with OpenVINO."""

import sys

import numpy as np
import pytest

from support.machine import require


@pytest.fixture(scope="module")
def openvino():
    """Calls an operator's maker with a parameter for each float array, and runs the result."""
    sys.modules["openvino_telemetry"] = None  # so that it reports nothing
    try:
        import openvino as ov
        import openvino.opset13 as ops
    except ImportError:
        require(False, "OpenVINO")

    def run(name, *args, **options):
        arrays = {n: arg for n, arg in enumerate(args) if isinstance(arg, np.ndarray) and arg.dtype == np.float32}
        inputs = {n: ops.parameter(array.shape, np.float32) for n, array in arrays.items()}
        node = getattr(ops, name)(*(inputs.get(n, arg) for n, arg in enumerate(args)), **options)
        model = ov.Model([ops.result(each) for each in node.outputs()], list(inputs.values()))
        return (
            ov.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(list(arrays.values())).to_tuple()
        )

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(5)
