"""Silero VAD, on a minute of sound that resembles speech, in pieces of five seconds."""

import numpy as np
import torch
from _harness import measure
from silero_vad import load_silero_vad

RATE = 16000

model = load_silero_vad(onnx=True)
time = np.arange(65 * RATE) / RATE
pitch = 2 * np.pi * np.cumsum(120 + 30 * np.sin(5 * time)) / RATE
voice = sum(np.sin(k * pitch) * np.exp(-(((k * 120 - 600 - 300 * np.sin(9 * time)) / 400) ** 2)) for k in range(1, 20))
first, *pieces = torch.from_numpy(np.float32(0.1 * voice * (np.sin(2 * time) > 0))).split(5 * RATE)
measure(lambda piece: model.audio_forward(piece, RATE)[0].tolist(), first, pieces)
