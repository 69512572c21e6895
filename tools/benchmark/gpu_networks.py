"""Matrix products and whole networks on a GPU, beside PyTorch under CUDA graphs, and beside CLBlast.

The data is resident, and each call is waited for. `anylane tune tools/benchmark/gpu_networks.py:everything` tunes the
float32 rows.
"""

import ctypes
import ctypes.util
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from contest import relative_distance
from gpu_timing import device_queue
from inputs import matrix
from timing import interleaved

import anylane as al
from anylane.onnx import InferenceSession

_OPERATIONS = {"ResNet-18": 3.6e9, "ResNet-50": 8.2e9, "MobileNetV2": 0.6e9, "ViT-B": 35.1e9}  # for one image
_TORCHVISION_NAMES = {"ResNet-18": "resnet18", "ResNet-50": "resnet50", "MobileNetV2": "mobilenet_v2"}
BATCHES = {
    "float32": [*((name, batch) for name in _TORCHVISION_NAMES for batch in (1, 32)), ("ViT-B", 1), ("ViT-B", 8)],
    "float16": [("ResNet-50", 1), ("ResNet-50", 32), ("ViT-B", 8)],
}
_GEMM_SIDES = (1024, 4096)
_TOLERANCES = {"float32": 1e-4, "float16": 0.02}
_CLBLAST_ROW_MAJOR, _CLBLAST_NOT_TRANSPOSED = 101, 111

torch.set_grad_enabled(False)
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True


def _network(name: str) -> Any:
    torch.manual_seed(0)
    if name in _TORCHVISION_NAMES:
        import torchvision

        return torchvision.models.get_model(_TORCHVISION_NAMES[name])
    from transformers import ViTConfig, ViTForImageClassification

    class Logits(ViTForImageClassification):
        def forward(self, x: Any) -> Any:
            return super().forward(x).logits

    return Logits(ViTConfig(num_labels=1000))


def exported(name: str, batch: int, dtype: str, folder: Path) -> tuple[Any, Path]:
    """Returns a network and its ONNX file, which is exported unless it is in the folder."""
    model, path = _network(name).eval().to(getattr(torch, dtype)), folder / f"{name}-{batch}-{dtype}.onnx"
    if not path.exists():
        example = (torch.from_numpy(np.zeros((batch, 3, 224, 224), dtype)),)
        torch.onnx.export(model, example, path, input_names=["input"], external_data=False, verbose=False)
    return model, path


def _as_cuda_graph(function: Callable[[], Any]) -> Callable[[], Any]:
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            function()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = function()
    return lambda: (graph.replay(), result)[1]


def _clblast_gemm(a: Any, b: Any) -> Callable[[], Any] | None:
    """Returns a call that multiplies two square matrices on the device, or None if CLBlast is not installed."""
    if not (library := ctypes.util.find_library("clblast")):
        return None
    gemm, side, out = ctypes.CDLL(library).CLBlastSgemm, ctypes.c_size_t(a.shape[0]), al.copy(a)
    left, right, result = ((ctypes.c_void_p(t.pyopencl().data.int_ptr), ctypes.c_size_t(0), side) for t in (a, b, out))
    layout = _CLBLAST_ROW_MAJOR, _CLBLAST_NOT_TRANSPOSED, _CLBLAST_NOT_TRANSPOSED
    alpha, beta, queue = ctypes.c_float(1), ctypes.c_float(0), ctypes.byref(ctypes.c_void_p(device_queue().int_ptr))

    def multiply() -> Any:
        if status := gemm(*layout, side, side, side, alpha, *left, *right, beta, *result, queue, None):
            raise SystemExit(f"CLBlast failed with status {status}")
        return out

    return multiply


def _row(
    name: str,
    operations: float,
    ours: Callable[[], Any],
    pytorch: Sequence[Callable[[], Any]],
    rounds: int,
    clblast: Callable[[], Any] | None = None,
) -> dict[str, Any]:
    """Times ours beside the quickest of PyTorch's ways to do the same."""
    queue, replays = device_queue(), list(map(_as_cuda_graph, pytorch))
    on_opencl = {"ours": ours} | ({"CLBlast": clblast} if clblast else {})
    expected = replays[0]().float().cpu().numpy()
    for contender, call in on_opencl.items():
        got = call().numpy()
        if not relative_distance(got, expected) <= _TOLERANCES.get(got.dtype.name, 1e-6):
            raise SystemExit(f"{name}: {contender} and PyTorch disagree")
    waited = {key: lambda call=call: (call(), queue.finish()) for key, call in on_opencl.items()}
    waited |= {f"PyTorch {n}": lambda call=call: (call(), torch.cuda.synchronize()) for n, call in enumerate(replays)}
    seconds = interleaved(waited, rounds, turn=0.03)
    own, peer = seconds["ours"], min(time for key, time in seconds.items() if key not in on_opencl)
    return {
        "row": name,
        "ms": own * 1e3,
        "TOP/s": operations / own / 1e12,
        "PyTorch ms": peer * 1e3,
        "ratio": peer / own,
        "to CLBlast": clblast and seconds["CLBlast"] / own,
    }


def _network_rows(dtype: str, options: Any) -> Iterator[dict[str, Any]]:
    """PyTorch is timed with its channels first and with them last."""
    with tempfile.TemporaryDirectory() as temporary:
        for network, batch in BATCHES[dtype]:
            if not re.search(options.filter, name := f"{network}, batch {batch}"):
                continue
            x, layouts = matrix(0, batch, 3, 224, 224).astype(dtype), []
            for layout in (torch.contiguous_format, torch.channels_last):
                model, path = exported(network, batch, dtype, Path(options.models or temporary))
                image = torch.from_numpy(x).to("cuda", memory_format=layout)
                layouts.append(partial(model.to("cuda", memory_format=layout), image))
            run = partial(InferenceSession(path, target="opencl").run, None, {"input": al.to_device(x)})
            yield _row(name, _OPERATIONS[network] * batch, lambda run=run: run()[0], layouts, options.rounds)


def float32(options: Any) -> Iterator[dict[str, Any]]:
    for side in _GEMM_SIDES:
        if re.search(options.filter, name := f"gemm {side}³"):
            pair = matrix(0, 2, side, side)
            plan = al.gemm.configure(*[al.Spec((side, side), "float32")] * 2, target="opencl")
            resident, theirs = list(map(al.to_device, pair)), partial(torch.matmul, *torch.from_numpy(pair).cuda())
            yield _row(name, 2 * side**3, partial(plan, *resident), [theirs], options.rounds, _clblast_gemm(*resident))
    yield from _network_rows("float32", options)


def low_precision(options: Any) -> Iterator[dict[str, Any]]:
    side, rng = _GEMM_SIDES[-1], np.random.default_rng(0)
    if re.search(options.filter, name := f"gemm {side}³, float16"):
        pair = rng.standard_normal((2, side, side), np.float32).astype(np.float16)
        theirs = partial(torch.matmul, *torch.from_numpy(pair).cuda())
        yield _row(name, 2 * side**3, partial(al.gemm, *map(al.to_device, pair)), [theirs], options.rounds)
    if re.search(options.filter, name := f"gemm {side}³, int8"):
        a, b = rng.integers(-128, 128, (2, side, side), np.int8)
        plan = al.quantized_gemm.configure(al.Spec(a.shape, "int8"), b, trans_b=True, target="opencl")
        theirs = partial(torch._int_mm, torch.from_numpy(a).cuda(), torch.from_numpy(b).cuda().T)
        yield _row(name, 2 * side**3, partial(plan, al.to_device(a)), [theirs], options.rounds)
    yield from _network_rows("float16", options)


def everything() -> None:
    """Configures the float32 rows, for `anylane tune`."""
    for side in _GEMM_SIDES:
        al.gemm.configure(*[al.Spec((side, side), "float32")] * 2)
    with tempfile.TemporaryDirectory() as folder:
        for network, batch in BATCHES["float32"]:
            InferenceSession(exported(network, batch, "float32", Path(folder))[1])
