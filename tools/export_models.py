"""Writes the ONNX models for `python tools/benchmark models`. Needs torch, torchvision, timm and transformers.

The ResNets, MiniLM and the ViT have their published weights, from the model hub. The MobileNets and the U-Net have
seeded random ones, with batch statistics gathered from noise, so that values neither vanish nor blow up.
"""

import argparse
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import nn


def _twice(before: int, after: int) -> nn.Module:
    layers = [
        (nn.Conv2d(n, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU()) for n in (before, after)
    ]
    return nn.Sequential(*layers[0], *layers[1])


class UNet(nn.Module):
    """Ronneberger's network with padded convolutions, at half the width."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512)) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(_twice, (3, *widths), widths))
        self.widen = nn.ModuleList(nn.ConvTranspose2d(n, n // 2, 2, 2) for n in widths[:0:-1])
        self.up = nn.ModuleList(_twice(n, n // 2) for n in widths[:0:-1])
        self.last = nn.Conv2d(widths[0], 1, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skipped = []
        for index, block in enumerate(self.down):
            skipped.append(x := block(nn.functional.max_pool2d(x, 2) if index else x))
        for widen, block, earlier in zip(self.widen, self.up, skipped[-2::-1]):
            x = block(torch.cat([widen(x), earlier], 1))
        return torch.sigmoid(self.last(x))


def _calibrated(model: nn.Module) -> nn.Module:
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.randn(4, 3, 224, 224))
    return model


def _resnet(name: str, offline: bool) -> nn.Module:
    import timm

    if offline:
        return _calibrated(timm.create_model(name, zero_init_last=False))
    return timm.create_model(f"hf_hub:timm/{name}.a1_in1k", pretrained=True)


def _torchvision(name: str) -> nn.Module:
    import torchvision

    return _calibrated(torchvision.models.get_model(name))


def _vit(offline: bool) -> nn.Module:
    from transformers import ViTConfig, ViTForImageClassification as Vit

    return Vit(ViTConfig(num_labels=1000)) if offline else Vit.from_pretrained("google/vit-base-patch16-224")


def _write_minilm(path: Path, offline: bool) -> None:
    if not offline:
        import huggingface_hub

        shutil.copyfile(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
        return
    from transformers import BertConfig, BertModel

    config = BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536, attn_implementation="eager")
    example = tuple(torch.ones(1, 128, dtype=torch.int64) for _ in range(2))
    _write(BertModel(config, add_pooling_layer=False), example, path, ["input_ids", "attention_mask"])


def _write(model: nn.Module, example: tuple[torch.Tensor, ...], path: Path, names: list[str]) -> None:
    torch.onnx.export(model.eval(), example, path, input_names=names, external_data=False, verbose=False)


MODELS: dict[str, Callable[[bool], nn.Module]] = {
    "resnet18": partial(_resnet, "resnet18"),
    "resnet50": partial(_resnet, "resnet50"),
    "mobilenet_v2": lambda _: _torchvision("mobilenet_v2"),
    "mobilenet_v3": lambda _: _torchvision("mobilenet_v3_large"),
    "unet": lambda _: _calibrated(UNet()),
    "vit": _vit,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODELS)} and minilm (default: all)")
    parser.add_argument("--offline", action="store_true", help="give them all random weights, and download nothing")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names or [*MODELS, "minilm"]:
        torch.manual_seed(0)
        if name == "minilm":
            _write_minilm(options.folder / "minilm.onnx", options.offline)
        else:
            image = torch.randn(1, 3, 224, 224)
            _write(MODELS[name](options.offline), (image,), options.folder / f"{name}.onnx", ["input"])
