"""Whole, unchanged programs, each run natively and under `anylane accelerate --no-fallback`.

Their libraries are not among the test dependencies. docs/performance.md says how to install them.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageFont
from timing import interleaved

import anylane as al
import anylane.cv2

PROGRAMS = Path(__file__).parent / "programs"
PAGE_SIZES = [(640, 480), (800, 600), (620, 877), (1024, 768), (827, 1169), (1280, 720), (500, 700), (1100, 850)]
PAGE_SIZES += [(900, 400), (1240, 1754), (750, 1334)]
_TEXT = """The harbour opened at seven and the first ferry left with forty passengers on board while rain moved north
over the islands An invoice dated 12 March lists three crates of lemons two barrels of oil and 150 metres of rope Please
return the signed form before Friday so that delivery can begin next week Total amount due 4820 including tax"""


class Application(NamedTuple):
    script: str
    tolerance: float | None = None  # of its results. None is equality
    arguments: tuple[str, ...] = ()


APPLICATIONS = {
    "RapidOCR, 10 pages": Application("read_pages.py"),
    "albumentations, 1,280 photos": Application("augment.py", 0.03, ("0",)),
    "albumentations, in DataLoader workers": Application("augment.py", 0.03, ("{threads}",)),
    "imutils scanner, 10 photos": Application("scan_documents.py", 0.01),
    "magika, 300 files": Application("identify_files.py"),
    "fastembed, 100 batches": Application("embed_sentences.py", 1e-4),
    "Silero VAD, 60 s of sound": Application("detect_speech.py", 1e-3),
}


def draw_page(size: tuple[int, int], rng: np.random.Generator) -> Image.Image:
    page, words, top = Image.new("RGB", size, (250, 248, 240)), _TEXT.split(), 30
    draw = ImageDraw.Draw(page)
    while top < size[1] - 70:
        font, start = ImageFont.load_default(height := int(rng.integers(20, 36))), int(rng.integers(len(words) - 12))
        line = words[start : start + int(rng.integers(3, 12))]
        while draw.textlength(" ".join(line), font) > size[0] - 80:
            line.pop()
        draw.text((40, top), " ".join(line), (20, 20, 30), font)
        top += int(height * rng.uniform(1.8, 3))
    return page


def write_inputs(folder: Path) -> None:
    rng = np.random.default_rng(0)
    (folder / "words.txt").write_text(" ".join([_TEXT] * 20), "utf-8")
    for index, (width, height) in enumerate(PAGE_SIZES):
        (page := draw_page((width, height), rng)).save(folder / f"page{index:02}.png")
        size = 1600 + 40 * index, 1200 + 24 * index
        corners = (np.array([[0.2, 0.1], [0.8, 0.1], [0.8, 0.9], [0.2, 0.9]]) + rng.uniform(-0.05, 0.05, (4, 2))) * size
        matrix = al.perspective_matrix([[0, 0], [width, 0], [width, height], [0, height]], corners)
        desk = cv2.warpPerspective(np.asarray(page), matrix, size, borderValue=(70, 50, 40))
        Image.fromarray(desk).save(folder / f"desk{index:02}.jpg", quality=90)
    for name in ("astronaut", "chelsea", "coffee", "rocket"):
        Image.fromarray(getattr(skimage.data, name)()).save(folder / f"photo-{name}.jpg", quality=90)


def _run(application: Application, folder: str, options: Any, *command: str) -> dict[str, Any]:
    arguments = [
        folder,
        str(options.threads),
        *(each.format(threads=options.threads) for each in application.arguments),
    ]
    # Every library then sees the same cores, whatever it does with them.
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[-options.threads :]))
    launch = ["taskset", "-c", cores, sys.executable, *command, str(PROGRAMS / application.script), *arguments]
    start = time.time()
    done = subprocess.run(
        launch, capture_output=True, text=True, env=os.environ | {"ANYLANE_TARGET": options.targets[0]}
    )
    if done.returncode:
        raise SystemExit(f"{application.script} failed:\n{done.stderr}")
    measured: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    return measured | {"first": measured["first_at"] - start, "whole": time.time() - start}


def _require_agreement(name: str, ours: Any, theirs: Any, tolerance: float | None) -> None:
    if ours != theirs and (tolerance is None or not np.allclose(ours, theirs, 0, tolerance)):
        pairs = [pair for pair in zip(ours, theirs) if pair[0] != pair[1]]
        raise SystemExit(f"{name}: the results differ, as in {pairs[0]}")


def applications(options: Any) -> Iterator[dict[str, Any]]:
    """A ratio is for the work after the first result. Kernels are in the cache, from a run that is not timed."""
    accelerated = "-m", "anylane", "accelerate", "--no-fallback"
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        for name, application in APPLICATIONS.items():
            if not re.search(options.filter, name):
                continue
            _run(application, folder, options, *accelerated)
            runs = [
                [_run(application, folder, options, *each) for each in (accelerated, ())] for _ in range(options.rounds)
            ]
            _require_agreement(name, runs[0][0]["results"], runs[0][1]["results"], application.tolerance)
            ours, theirs = (
                {key: statistics.median(run[key] for run in side) for key in ("seconds", "first", "whole", "MiB")}
                for side in zip(*runs)
            )
            yield {
                "row": name,
                "s": ours["seconds"],
                "ratio": theirs["seconds"] / ours["seconds"],
                "whole process": theirs["whole"] / ours["whole"],
                "first result, s": ours["first"],
                "native's": theirs["first"],
                "MiB": ours["MiB"],
                "native MiB": theirs["MiB"],
            }


def adapter_overhead(options: Any) -> Iterator[dict[str, Any]]:
    """The time of a call on an 8×8 image, and what `anylane.cv2` and then `accelerate` add to the operator's."""
    src, matrix = np.zeros((8, 8, 3), np.uint8), np.array([[1, 0.1, 0], [0, 1, 0.5]])
    calls = {
        "resize": (lambda: al.resize(src, (4, 4)), lambda cv: cv.resize(src, (4, 4))),
        "cvtColor": (lambda: al.convert_color(src, "bgr", "gray"), lambda cv: cv.cvtColor(src, 6)),
        "GaussianBlur": (
            lambda: al.gaussian_blur(src, (5, 5), sigma=(1.0, 1.0)),
            lambda cv: cv.GaussianBlur(src, (5, 5), 1.0),
        ),
        "warpAffine": (lambda: al.warp_affine(src, matrix, (8, 8)), lambda cv: cv.warpAffine(src, matrix, (8, 8))),
        "add": (lambda: al.add(src, src), lambda cv: cv.add(src, src)),
        "flip": (lambda: al.flip(src, "horizontal"), lambda cv: cv.flip(src, 1)),
    }
    al.accelerate()  # So this suite comes last.
    import cv2 as stand_in

    for name, (operator, call) in calls.items():
        contenders = {
            "operator": operator,
            "adapter": lambda c=call: c(anylane.cv2),
            "switched": lambda c=call: c(stand_in),
        }
        seconds = interleaved(contenders, options.rounds)
        added = {
            key: (seconds[each] - seconds["operator"]) * 1e6
            for key, each in (("adapter adds", "adapter"), ("with the switch", "switched"))
        }
        yield {"row": name, "operator, µs": seconds["operator"] * 1e6} | added
