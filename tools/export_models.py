"""Writes the ONNX models for `python tools/benchmark models`. Needs torch, torchvision, timm and transformers.

The ResNets, MiniLM and the ViT have their published weights, from the model hub. The MobileNets and the U-Net have
seeded random ones, with batch statistics gathered from noise, so that values neither vanish nor blow up.
"""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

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


def _timm(name: str) -> nn.Module:
    import timm

    return timm.create_model(f"hf_hub:timm/{name}", pretrained=True)


def _torchvision(name: str) -> nn.Module:
    import torchvision

    return _calibrated(torchvision.models.get_model(name))


def _vit() -> nn.Module:
    import transformers

    return transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")


MODELS: dict[str, Callable[[], Any]] = {
    "resnet18": lambda: _timm("resnet18.a1_in1k"),
    "resnet50": lambda: _timm("resnet50.a1_in1k"),
    "mobilenet_v2": lambda: _torchvision("mobilenet_v2"),
    "mobilenet_v3": lambda: _torchvision("mobilenet_v3_large"),
    "unet": lambda: _calibrated(UNet()),
    "vit": _vit,
}


def export(name: str, path: Path) -> None:
    if name == "minilm":
        import huggingface_hub

        shutil.copyfile(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
        return
    torch.manual_seed(0)
    example = (torch.randn(1, 3, 224, 224),)
    torch.onnx.export(MODELS[name]().eval(), example, path, input_names=["input"], external_data=False, verbose=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODELS)} and minilm (default: all)")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names or [*MODELS, "minilm"]:
        export(name, options.folder / f"{name}.onnx")
