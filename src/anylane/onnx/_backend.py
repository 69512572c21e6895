"""Implements ONNX's backend interface, which its conformance tests use."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from .._base.errors import Error, TargetUnavailable, ValidationError
from .._runtimes.targets import targets
from ._loader import ModelFile
from ._model import Model
from ._schemas import NEWEST_OPSET
from ._session import InferenceSession


class _Prepared(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session

    def run(self, inputs: Any, **unused: Any) -> tuple[Any, ...]:
        names = [each.name for each in self._session.get_inputs()]
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(arrays) != len(names):
                raise ValidationError(f"expected the {len(names)} inputs {names}, got {len(arrays)}")
            inputs = dict(zip(names, arrays))
        outputs = base.namedtupledict("Outputs", [each.name for each in self._session.get_outputs()])
        return outputs(*self._session.run(None, inputs))


class Backend(base.Backend):
    """An `onnx.backend.base.Backend`. The device "CPU" is the current target, and "CUDA" is OpenCL.

    The keywords `sess_options`, `target`, `fallback` and `operators` go to `InferenceSession`.
    """

    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind = device.partition(":")[0]
        return kind == "CPU" or (kind == "CUDA" and "opencl" in targets())

    @classmethod
    def is_compatible(cls, model: Any, device: str = "CPU", **options: Any) -> bool:
        try:
            Model(ModelFile(model), options.get("operators"))
        except Error:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: Any, device: str = "CPU", **options: Any) -> base.BackendRep:
        kind, colon, number = device.partition(":")
        if kind not in ("CPU", "CUDA"):
            raise TargetUnavailable(f"expected the device 'CPU' or 'CUDA', got {device!r}")
        device_target = f"opencl{colon}{number}" if kind == "CUDA" else None
        target = options.get("target") or device_target
        passed: dict[str, Any] = {name: options.get(name) for name in ("sess_options", "fallback", "operators")}
        return _Prepared(InferenceSession(model, target=target, **passed))

    @classmethod
    def run_node(
        cls, node: Any, inputs: Sequence[Any], device: str = "CPU", outputs_info: Any = None, **options: Any
    ) -> tuple[Any, ...]:
        helper = onnx.helper
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs)))
        input_infos = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        output_infos = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        graph = helper.make_graph([node], "node", input_infos, output_infos)
        version = options.pop("opset_version", min(NEWEST_OPSET, onnx.defs.onnx_opset_version()))
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", version)])
        return cls.prepare(model, device, **options).run(arrays)
