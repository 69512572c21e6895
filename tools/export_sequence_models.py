"""Writes the speech and language models for `python tools/benchmark sequences`, with their published weights.

Piper and Kokoro come from the model hub as they are, and Silero VAD from its wheel, which must be installed. GPT-2 and
Whisper are exported with their key-value caches, which needs torch and transformers.
"""

import argparse
import importlib.metadata
import itertools
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
from transformers import DynamicCache, EncoderDecoderCache, GPT2LMHeadModel, WhisperForConditionalGeneration

Tensors = Sequence[torch.Tensor]
OPTIONS = {"opset_version": 17, "dynamo": False}


class _Function(torch.nn.Module):
    """A function of tensors, over a model whose weights it uses."""

    def __init__(self, model: torch.nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(*inputs)


def _cache_of(tensors: Tensors) -> DynamicCache:
    cache = DynamicCache()
    for layer in range(len(tensors) // 2):
        cache.update(tensors[2 * layer], tensors[2 * layer + 1], layer)
    return cache


def _tensors_of(cache: DynamicCache) -> list[torch.Tensor]:
    return [each for layer in cache.layers for each in (layer.keys, layer.values)]


def _names(stem: str, layers: int) -> list[str]:
    return [f"{stem}.{layer}.{part}" for layer, part in itertools.product(range(layers), ("key", "value"))]


def _write_decoder(module: _Function, layers: int, heads: int, others: dict[str, torch.Tensor], path: Path) -> None:
    """Exports a function of tokens, their positions, an additive mask, the past, and then `others`."""
    inputs = {"input_ids": torch.ones(1, 3, dtype=torch.int64), "position_ids": torch.arange(2, 5)[None]}
    inputs["mask"] = torch.zeros(1, 1, 3, 5)
    inputs |= {name: torch.zeros(1, heads, 2, 64) for name in _names("past", layers)} | others
    axes = {"input_ids": {1: "new"}, "position_ids": {1: "new"}, "mask": {2: "new", 3: "total"}}
    axes |= {name: {2: "past"} for name in _names("past", layers)}
    names = {"input_names": list(inputs), "output_names": ["logits", *_names("present", layers)]}
    torch.onnx.export(module.eval(), tuple(inputs.values()), path, dynamic_axes=axes, **names, **OPTIONS)


def _write_gpt2(folder: Path) -> None:
    model = GPT2LMHeadModel.from_pretrained("openai-community/gpt2")

    def step(tokens: torch.Tensor, positions: torch.Tensor, mask: torch.Tensor, *past: torch.Tensor) -> Tensors:
        result = model(tokens, position_ids=positions, attention_mask=mask, past_key_values=_cache_of(past))
        return result.logits, *_tensors_of(result.past_key_values)

    _write_decoder(_Function(model, step), 12, 12, {}, folder / "gpt2.onnx")


def _write_whisper(folder: Path) -> None:
    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    encoder, decoder = model.model.encoder, model.model.decoder

    def encode(features: torch.Tensor) -> Tensors:
        states = encoder(features).last_hidden_state
        projections = [
            each for layer in decoder.layers for each in (layer.encoder_attn.k_proj, layer.encoder_attn.v_proj)
        ]
        return states, *(each(states).view(1, -1, 6, 64).transpose(1, 2) for each in projections)

    def step(tokens: torch.Tensor, positions: torch.Tensor, mask: torch.Tensor, *past: torch.Tensor) -> Tensors:
        cache = EncoderDecoderCache(_cache_of(past[:8]), _cache_of(past[8:]))
        unread = torch.zeros(1, 1, 384)  # The cache has the keys and the values that come from the encoder.
        result = decoder(tokens, mask, unread, past_key_values=cache, position_ids=positions)
        return model.proj_out(result.last_hidden_state), *_tensors_of(cache.self_attention_cache)

    names = {"input_names": ["features"], "output_names": ["states", *_names("encoder", 4)]}
    example = (torch.zeros(1, 80, 3000),)
    torch.onnx.export(_Function(model, encode).eval(), example, folder / "whisper_encoder.onnx", **names, **OPTIONS)
    encoded = {name: torch.zeros(1, 6, 1500, 64) for name in _names("encoder", 4)}
    _write_decoder(_Function(model, step), 4, 6, encoded, folder / "whisper_decoder.onnx")


def _write_piper(folder: Path) -> None:
    path = huggingface_hub.hf_hub_download(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    )
    shutil.copyfile(path, folder / "piper.onnx")


def _write_kokoro(folder: Path) -> None:
    path = huggingface_hub.hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    shutil.copyfile(path, folder / "kokoro.onnx")


def _write_silero(folder: Path) -> None:
    path = importlib.metadata.distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    shutil.copyfile(str(path), folder / "silero_vad.onnx")


WRITERS = {"silero": _write_silero, "piper": _write_piper, "kokoro": _write_kokoro}
WRITERS |= {"whisper": _write_whisper, "gpt2": _write_gpt2}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(WRITERS)} (default: all)")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        for name in options.names or WRITERS:
            WRITERS[name](options.folder)
