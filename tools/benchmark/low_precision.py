"""int8 models beside ONNX Runtime, and float16 on a GPU beside PyTorch under CUDA graphs."""

import re
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from models import model_feed, onnx_runtime
from timing import interleaved

import anylane as al
from anylane.onnx import InferenceSession


def _distance(got: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(np.float32(got) - expected) / np.linalg.norm(expected))


def int8_models(options: Any) -> Iterator[dict[str, Any]]:
    """The models are those of tools/quantize_models.py. An error is the distance from the float32 model's result."""
    al.set_num_threads(options.threads)
    rows = []
    for path in sorted(Path(options.models, "int8").glob("*.onnx")):
        if not re.search(options.filter, path.stem):
            continue
        peer, float_path = onnx_runtime(path, options.threads), path.parents[1] / f"{path.stem.split('-')[0]}.onnx"
        feed, calls = model_feed(peer), dict[str, Callable[[], Any]]()
        for target in options.targets:
            calls[target] = partial(InferenceSession(path, target=target).run, None, feed)
            calls[f"{target} float32"] = partial(InferenceSession(float_path, target=target).run, None, feed)
        calls["ORT"] = partial(peer.run, None, feed)
        # Idle workers spin for a while, on cores that the next contender needs.
        seconds = interleaved(calls, options.rounds, 0.1, rest=0.1 * (options.threads > 1))
        best, ratios = options.targets[0], {}
        for target in options.targets:
            ratios[f"`{target}` × ORT"] = seconds["ORT"] / seconds[target]
            ratios[f"`{target}` × float32"] = seconds[f"{target} float32"] / seconds[target]
        exact = calls[f"{best} float32"]()[0]
        errors = {
            "Error, %": 100 * _distance(calls[best]()[0], exact),
            "ORT's": 100 * _distance(calls["ORT"]()[0], exact),
        }
        rows.append(ratios)
        yield {"row": path.stem, "ms": seconds[best] * 1e3, "ORT ms": seconds["ORT"] * 1e3} | ratios | errors
    if rows:
        means = {name: statistics.geometric_mean(row[name] for row in rows) for name in rows[0]}
        yield {"row": "*geometric mean*", "ms": None, "ORT ms": None} | means | dict.fromkeys(errors)


def _network(name: str) -> Any:
    import torch

    torch.manual_seed(0)
    if name == "ResNet-50":
        import torchvision

        return torchvision.models.resnet50()
    from transformers import ViTConfig, ViTForImageClassification

    class Logits(ViTForImageClassification):
        def forward(self, x: Any) -> Any:
            return super().forward(x).logits

    return Logits(ViTConfig(num_labels=1000))


def half_model(name: str, batch: int, folder: Path) -> tuple[Any, Path]:
    """Returns a network in float16, and its ONNX file, which is exported unless it is in the folder."""
    import torch

    model, path = _network(name).eval().half(), folder / f"{name}-{batch}-float16.onnx"
    if not path.exists():
        example = (torch.zeros(batch, 3, 224, 224).half(),)
        torch.onnx.export(model, example, path, input_names=["input"], external_data=False, verbose=False)
    return model, path


def _as_cuda_graph(function: Callable[[], Any]) -> Callable[[], Any]:
    import torch

    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            function()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = function()
    return lambda: (graph.replay(), result)[1]


def gpu_half(options: Any) -> Iterator[dict[str, Any]]:
    """The data is resident, and each call is waited for. PyTorch's convolutions have their channels last."""
    import torch

    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    queue, rng = al.to_device([0]).pyopencl().queue, np.random.default_rng(0)

    def row(name: str, operations: float, ours: Callable[[], Any], theirs: Callable[[], Any]) -> dict[str, Any]:
        replay = _as_cuda_graph(theirs)
        if not _distance(ours().numpy(), replay().float().cpu().numpy()) < 0.02:
            raise SystemExit(f"{name}: anylane and PyTorch disagree")
        waited = {"ours": lambda: (ours(), queue.finish()), "theirs": lambda: (replay(), torch.cuda.synchronize())}
        own, peer = interleaved(waited, options.rounds, turn=0.03).values()
        return {
            "row": name,
            "ms": own * 1e3,
            "TOP/s": operations / own / 1e12,
            "PyTorch ms": peer * 1e3,
            "ratio": peer / own,
        }

    side = 4096
    if re.search(options.filter, name := f"gemm {side}³, float16"):
        pair = rng.standard_normal((2, side, side), np.float32).astype(np.float16)
        theirs = partial(torch.matmul, *torch.from_numpy(pair).cuda())
        yield row(name, 2 * side**3, partial(al.gemm, *map(al.to_device, pair)), theirs)
    if re.search(options.filter, name := f"gemm {side}³, int8"):
        a, b = rng.integers(-128, 128, (2, side, side), np.int8)
        plan = al.quantized_gemm.configure(al.Spec(a.shape, "int8"), b, trans_b=True, target="opencl")
        theirs = partial(torch._int_mm, torch.from_numpy(a).cuda(), torch.from_numpy(b).cuda().T)
        yield row(name, 2 * side**3, partial(plan, al.to_device(a)), theirs)
    with tempfile.TemporaryDirectory() as temporary:
        for network, batch, operations in (("ResNet-50", 1, 8.2e9), ("ResNet-50", 32, 8.2e9), ("ViT-B", 8, 35.1e9)):
            if re.search(options.filter, name := f"{network}, batch {batch}"):
                model, path = half_model(network, batch, Path(options.models or temporary))
                x = rng.standard_normal((batch, 3, 224, 224), np.float32).astype(np.float16)
                run = partial(InferenceSession(path, target="opencl").run, None, {"input": al.to_device(x)})
                last = {"memory_format": torch.channels_last}
                theirs = partial(model.cuda().to(**last), torch.from_numpy(x).cuda().to(**last))
                yield row(name, operations * batch, lambda run=run: run()[0], theirs)
