"""ONNX's own node tests. Each passes, or is refused by name."""

import functools
import re
import warnings
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest

import anylane as al
from anylane._base.halves import HALVES, is_half
from anylane.onnx import backend
from support.declared import IS_THOROUGH
from support.machine import require, require_target

PARTS = 6
IS_RECENT = np.lib.NumpyVersion(onnx.__version__) >= "1.24.0"
REFUSED_OPERATORS = """
    DeformConv DequantizePacked Det ImageDecoder RegexFullMatch StringConcat StringNormalizer StringSplit
    TfIdfVectorizer
""".split()  # noqa: SIM905
REFUSED_DOMAINS = ("ai.onnx.ml", "ai.onnx.preview.training")
SUPPORTED_TYPES = {
    getattr(onnx.TensorProto, name)
    for name in ("FLOAT", "DOUBLE", "BOOL", "INT8", "UINT8", "INT16", "UINT16", "INT32", "UINT32", "INT64", "UINT64")
} | {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}
COMMON_TYPES = {getattr(onnx.TensorProto, name) for name in ("FLOAT", "BOOL", "UINT8", "INT32", "INT64")}
REFUSED_USES = {
    r"test_training_dropout(_default)?(_mask)?": "Dropout in training mode",  # which would need NumPy's random numbers
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "AveragePool.*disagree",
}

RANDOM = r"test_bernoulli\w*"  # These expect NumPy's random numbers. test_control_flow.py checks the distribution.
# ONNX's own tolerance for these is less than the rounding errors of float32, which even their expected values have.
NOISY = r"test_(dft|stft)\w*"


@functools.cache
def cases():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


def as_arrays(values):
    def convert(value):
        if isinstance(value, list):
            return as_arrays(value)
        if isinstance(value, onnx.TensorProto):
            return onnx.numpy_helper.to_array(value)
        return None if value is None else np.asarray(value)

    return list(map(convert, values))


def load_case(case):
    """Returns a case's model and data sets, which older releases of onnx keep in files."""
    if case.model is not None:
        return case.model, case.data_sets

    def tensors(folder, kind):
        return (
            onnx.load_tensor(path) for path in sorted(folder.glob(f"{kind}_*.pb"), key=lambda p: (len(p.name), p.name))
        )

    sets = ((tensors(each, "input"), tensors(each, "output")) for each in Path(case.model_dir).glob("test_data_set_*"))
    model = onnx.load(Path(case.model_dir) / "model.onnx")
    has_only_tensors = all(each.type.HasField("tensor_type") for each in (*model.graph.input, *model.graph.output))
    return model, sets if has_only_tensors else ()


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def element_type(declared):
    inner = getattr(declared, declared.WhichOneof("value"))
    return inner.elem_type if declared.HasField("tensor_type") else element_type(inner.elem_type)


def unsupported_names(model):
    """Returns the operators and types that a refusal must mention."""
    names, types = set(), {element_type(each.type) for each in (*model.graph.input, *model.graph.output)}
    for node in all_nodes(model.graph):
        if node.op_type in REFUSED_OPERATORS or node.domain in REFUSED_DOMAINS:
            names.add(node.op_type)
        elif node.op_type in ("Cast", "Constant", "ConstantOfShape"):
            types |= {a.i if a.name == "to" else a.t.data_type for a in node.attribute if a.name in ("to", "value")}
    return names | {f"type {onnx.TensorProto.DataType.Name(each).lower()}" for each in types - SUPPORTED_TYPES}


def refused_use(case):
    return next((reason for name, reason in REFUSED_USES.items() if re.fullmatch(name, case.name)), None)


def assert_matches(got, expected, case):
    if expected is None or isinstance(expected, list):
        assert type(got) is type(expected)
        for pair in zip(got or (), expected or (), strict=True):
            assert_matches(*pair, case)
        return
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    if re.fullmatch(RANDOM, case.name):
        assert set(got.flat) <= {0, 1}
    elif is_half(got.dtype):  # Their expected values were rounded to a half at every step, and ours only at the end.
        unit = 2 * HALVES[got.dtype.name].rounding_error
        got, expected = got.astype(np.float32), expected.astype(np.float32)
        np.testing.assert_allclose(got, expected, rtol=max(case.rtol, 2 * unit), atol=case.atol)
    elif got.dtype.kind == "f":
        noise = 2**-22 * np.abs(expected).max() if re.fullmatch(NOISY, case.name) else 0
        np.testing.assert_allclose(got, expected, rtol=case.rtol, atol=case.atol + noise)
    else:
        np.testing.assert_array_equal(got, expected)


def check(case, target):
    model, data_sets = load_case(case)
    prepared = backend.prepare(model, target=target)
    for inputs, outputs in data_sets:
        assert_matches(list(prepared.run(as_arrays(inputs))), as_arrays(outputs), case)


@functools.cache
def supported():
    return [case for case in cases() if not unsupported_names(load_case(case)[0]) and not refused_use(case)]


def is_wrong_upstream(case):
    """Returns whether the case is one that onnx itself had wrong before 1.24."""
    names = r"test_(resize_downsample_scales_\w+_align_corners|maxunpool_export_with_output_shape)"
    return not IS_RECENT and re.fullmatch(names, case.name)


def is_skipped(case, target):
    """To save compiling, only the reference takes the spelt-out function bodies and the rarer types.

    OpenCL, which is slowest to compile, also leaves out four in five of the others.
    """
    graph = load_case(case)[0].graph
    has_rare_type = any(element_type(each.type) not in COMMON_TYPES for each in (*graph.input, *graph.output))
    is_costly = target != "reference" and ("_expanded" in case.name or has_rare_type)
    is_costly = is_costly or (target == "opencl" and zlib.crc32(case.name.encode()) % 5)
    return is_wrong_upstream(case) or (is_costly and not IS_THOROUGH)


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("target", ["cpu", "opencl", "reference"])
@pytest.mark.slow
def test_supported_cases_pass(target, part):
    if target == "opencl":
        require_target(target)
    chosen = [case for case in supported() if not is_skipped(case, target)]
    assert chosen
    failures = []
    per_part = -(-len(chosen) // PARTS)
    for case in chosen[part * per_part : (part + 1) * per_part]:
        try:
            check(case, target)
        except (AssertionError, al.Error) as error:
            failures.append(f"{case.name}: {' '.join(str(error).split())[:300]}")
    assert not failures, "\n".join(failures)


def test_enough_are_supported():
    require(IS_RECENT, "onnx 1.24, since earlier ones have fewer cases")
    assert len(supported()) >= 1990


def test_every_other_case_is_refused_by_name():
    names = {case.name for case in supported()}
    for case in (case for case in cases() if case.name not in names):
        with pytest.raises(al.ValidationError, match=refused_use(case)) as refusal:
            check(case, "reference")
        assert all(name in str(refusal.value) for name in unsupported_names(load_case(case)[0])), case.name
