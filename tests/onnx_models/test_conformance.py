"""ONNX's own node tests. Each passes, or is refused by name."""

import functools
import itertools
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest

import anylane as al
from anylane.onnx import backend
from support.machine import require, require_target

PARTS = 6
IS_RECENT = np.lib.NumpyVersion(onnx.__version__) >= "1.24.0"
REQUIRED = """Conv ConvTranspose Gemm MatMul MaxPool AveragePool GlobalMaxPool GlobalAveragePool BatchNormalization
InstanceNormalization LayerNormalization LRN MeanVarianceNormalization LpNormalization Softmax LogSoftmax Dropout Relu
LeakyRelu PRelu Elu Selu Sigmoid HardSigmoid HardSwish Gelu Softplus Clip Tanh Add Sub Mul Div Pow Min Max Sum Mean
Abs Neg Sqrt Reciprocal Exp Log Erf Sin Cos Floor Ceil Round Equal Less Greater LessOrEqual GreaterOrEqual And Or Not
Xor Where Cast CastLike ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ArgMax ArgMin TopK
Reshape Flatten Squeeze Unsqueeze Transpose Concat Split Slice Gather Pad Tile Expand DepthToSpace SpaceToDepth Shape
Size Range Constant ConstantOfShape Identity Resize GridSample RoiAlign NonMaxSuppression Col2Im GatherND
GatherElements IsNaN Swish
Upsample"""
SUPPORTED_TYPES = {
    getattr(onnx.TensorProto, name) for name in ("FLOAT", "BOOL", "INT8", "UINT8", "INT16", "UINT16", "INT32", "INT64")
}
REFUSED_USES = {
    r"test_training_dropout(_default)?(_mask)?": "Dropout in training mode",  # which would need NumPy's random numbers
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "AveragePool.*disagree",
    r"test_convtranspose_3d": r"\(ConvTranspose\).* 1 to 2 spatial axes",
}


@functools.cache
def cases():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


def as_arrays(values):
    return [onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else np.asarray(v) for v in values]


def load_case(case):
    """Returns a case's model and data sets, which older releases of onnx keep in files."""
    if case.model is not None:
        return case.model, case.data_sets

    def tensors(folder, kind):
        return (
            onnx.load_tensor(path) for path in sorted(folder.glob(f"{kind}_*.pb"), key=lambda p: (len(p.name), p.name))
        )

    sets = ((tensors(each, "input"), tensors(each, "output")) for each in Path(case.model_dir).glob("test_data_set_*"))
    return onnx.load(Path(case.model_dir) / "model.onnx"), sets


def unsupported_names(model):
    """Returns the operators and types that a refusal must mention."""
    graph, names = model.graph, {node.op_type for node in model.graph.node} - set(REQUIRED.split())
    values = [each.type for each in (*graph.input, *graph.output)]
    types = {each.tensor_type.elem_type for each in values if each.HasField("tensor_type")}
    for node in graph.node:
        if node.op_type not in names:
            types |= {
                a.i if a.name == "to" else a.t.data_type for a in node.attribute if a.name == "to" or a.HasField("t")
            }
    names |= {each.WhichOneof("value").replace("_", " ") for each in values if not each.HasField("tensor_type")}
    return names | {f"type {onnx.TensorProto.DataType.Name(each).lower()}" for each in types - SUPPORTED_TYPES}


def refused_use(case):
    return next((reason for name, reason in REFUSED_USES.items() if re.fullmatch(name, case.name)), None)


def check(case, target):
    model, data_sets = load_case(case)
    prepared = backend.prepare(model, target=target)
    for inputs, outputs in data_sets:
        for got, expected in zip(prepared.run(as_arrays(inputs)), as_arrays(outputs), strict=True):
            assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
            if got.dtype.kind == "f":
                np.testing.assert_allclose(got, expected, rtol=case.rtol, atol=case.atol)
            else:
                np.testing.assert_array_equal(got, expected)


@functools.cache
def supported():
    return [case for case in cases() if not unsupported_names(load_case(case)[0]) and not refused_use(case)]


def is_wrong_upstream(case):
    """Returns whether the case is one that onnx itself had wrong before 1.24."""
    return not IS_RECENT and re.fullmatch(r"test_resize_downsample_scales_\w+_align_corners", case.name)


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.slow
def test_supported_cases_pass(target, part):
    if target == "opencl":
        require_target(target)
    assert supported()
    failures = []
    per_part = -(-len(supported()) // PARTS)
    for case in itertools.filterfalse(is_wrong_upstream, supported()[part * per_part : (part + 1) * per_part]):
        try:
            check(case, target)
        except (AssertionError, al.Error) as error:
            failures.append(f"{case.name}: {' '.join(str(error).split())[:300]}")
    assert not failures, "\n".join(failures)


def test_enough_are_supported():
    require(IS_RECENT, "onnx 1.24, since earlier ones have fewer cases")
    assert len(supported()) >= 850


def test_every_other_case_is_refused_by_name():
    names = {case.name for case in supported()}
    for case in (case for case in cases() if case.name not in names):
        with pytest.raises(al.ValidationError, match=refused_use(case)) as refusal:
            check(case, "reference")
        assert all(name in str(refusal.value) for name in unsupported_names(load_case(case)[0])), case.name
