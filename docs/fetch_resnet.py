"""Fetches ResNet-18 from the model hub, and writes it, its labels and a photo for `anylane infer`.

This needs torch, timm, onnxscript and scikit-image. The machines that then run the model need none of them.
"""

from pathlib import Path

import skimage
import timm
import torch

model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), "resnet18.onnx", input_names=["image"], verbose=False)
Path("labels.txt").write_text("\n".join(timm.data.ImageNetInfo().label_descriptions()), "utf-8")
skimage.io.imsave("photo.png", skimage.data.coffee())
