"""Speech and language models, called as their programs call them. Each program takes sessions, and returns results."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

SAMPLE_RATE = 16000
_GPT2_PROMPT = [464, 3139, 1748, 286, 4881, 318]
_WHISPER_PROMPT = [50258, 50259, 50359, 50363]


def _humming(seconds: float) -> np.ndarray:
    """Returns a voiced sound that comes and goes, over faint noise."""
    times = np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    phase = 2 * np.pi * (130 * times + 4 * np.sin(5 * times))
    voice = sum(np.sin(harmonic * phase) / (1 + abs(harmonic - 5)) for harmonic in range(1, 25))
    noise = np.random.default_rng(0).standard_normal(len(times))
    return (0.2 * voice * np.maximum(np.sin(9 * times), 0) + 0.003 * noise).astype(np.float32)


_AUDIO = _humming(3.3)


def detect_voice(session: Any) -> list[np.ndarray]:
    """Streams 100 chunks of 32 ms, each with the end of the one before, and carries the state."""
    state, rate, chances = np.zeros((2, 1, 128), np.float32), np.array(SAMPLE_RATE), []
    for start in range(0, 100 * 512, 512):
        chance, state = session.run(None, {"input": _AUDIO[None, start : start + 576], "state": state, "sr": rate})
        chances.append(chance)
    return [np.concatenate(chances), state]


def _phonemes(count: int) -> np.ndarray:
    return np.random.default_rng(count).integers(14, 60, (1, count))


def speak_with_piper(session: Any) -> list[np.ndarray]:
    """Speaks three sentences. The noise is scaled to nothing, so that two engines can be compared."""
    feeds = ({"input": _phonemes(count), "input_lengths": np.array([count])} for count in (41, 57, 73))
    return [session.run(None, feed | {"scales": np.float32([0, 1, 0])})[0] for feed in feeds]


def kokoro_feed(phonemes: int) -> dict[str, np.ndarray]:
    style = np.random.default_rng(0).standard_normal((1, 256), np.float32) / 10
    return {"input_ids": _phonemes(phonemes), "style": style, "speed": np.float32([1])}


def speak_with_kokoro(session: Any) -> list[np.ndarray]:
    return [session.run(None, kokoro_feed(count))[0] for count in (12, 17)]


_FEATURES = np.sin(np.arange(80 * 3000, dtype=np.float32) ** 1.1).reshape(1, 80, 3000)


def encode_speech(encoder: Any) -> list[np.ndarray]:
    return list(encoder.run(None, {"features": _FEATURES}))


def greedy_steps(decoder: Any, prompt: list[int], others: Mapping[str, np.ndarray]) -> Iterator[np.ndarray]:
    """Yields the logits of each next token, without end. Each step passes the key-value cache on."""
    shapes = {each.name: each.shape for each in decoder.get_inputs() if each.name.startswith("past")}
    past = {name: np.zeros((1, shape[1], 0, shape[3]), np.float32) for name, shape in shapes.items()}
    tokens, seen = prompt, 0
    while True:
        positions = np.arange(seen, seen := seen + len(tokens))
        mask = np.where(np.arange(seen) <= positions[:, None], np.float32(0), np.finfo(np.float32).min)[None, None]
        feed = {"input_ids": np.array([tokens]), "position_ids": positions[None], "mask": mask}
        logits, *present = decoder.run(None, feed | past | dict(others))
        past, tokens = dict(zip(past, present)), [int(logits[0, -1].argmax())]
        yield logits[0, -1]


def _generate(steps: Iterator[np.ndarray], count: int) -> list[np.ndarray]:
    """Returns some tokens, and the logits of the last."""
    tokens = [(logits := next(steps)).argmax() for _ in range(count)]
    return [np.array(tokens), logits]


def gpt2_steps(decoder: Any, prompt_length: int = len(_GPT2_PROMPT)) -> Iterator[np.ndarray]:
    return greedy_steps(decoder, np.resize(_GPT2_PROMPT, prompt_length).tolist(), {})


_ENCODED = np.random.default_rng(0).standard_normal((8, 1, 6, 1500, 64), np.float32)


def decode_speech(decoder: Any) -> list[np.ndarray]:
    names = [each.name for each in decoder.get_inputs() if each.name.startswith("encoder")]
    return _generate(greedy_steps(decoder, _WHISPER_PROMPT, dict(zip(names, _ENCODED))), 50)


def relative_error(got: np.ndarray, expected: np.ndarray) -> float:
    """Returns the root mean square of a difference, over that of the expected result."""
    if got.shape != expected.shape:
        return np.inf
    return float(np.linalg.norm((got - expected).ravel()) / np.linalg.norm(expected.ravel()))


def length_error(got: np.ndarray, expected: np.ndarray) -> float:
    return abs(got.size / expected.size - 1)


class Program(NamedTuple):
    run: Callable[[Any], list[np.ndarray]]
    bound: float = 1e-4  # on the error between two engines
    error: Callable[[np.ndarray, np.ndarray], float] = relative_error


# By the names that tools/export_sequence_models.py gives to the files.
PROGRAMS = {
    "silero_vad": Program(detect_voice),
    "piper": Program(speak_with_piper, 1e-3),
    # It takes the phases of bins that hold only rounding errors, so its samples are compared from its spectrogram on.
    "kokoro": Program(speak_with_kokoro, 0, length_error),
    "whisper_encoder": Program(encode_speech),
    "whisper_decoder": Program(decode_speech),
    "gpt2": Program(lambda decoder: _generate(gpt2_steps(decoder), 100)),
}
