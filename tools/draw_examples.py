"""Runs the programs in docs/examples/ on their samples, and writes their pictures to docs/pictures/."""

import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

DOCS = Path(__file__).parents[1] / "docs"
HEIGHT, GAP = 240, 8
INPUTS = {"scanner": ["desk.png"], "tracker": ["ball.tif"], "panorama": ["left.png", "right.png"]}


def side_by_side(paths: list[Path]) -> Image.Image:
    images = [Image.open(path).convert("RGB") for path in paths]
    images = [image.resize((image.width * HEIGHT // image.height, HEIGHT)) for image in images]
    row, left = Image.new("RGB", (sum(image.width + GAP for image in images) - GAP, HEIGHT), "gray"), 0
    for image in images:
        row.paste(image, (left, 0))
        left += image.width + GAP
    return row


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, DOCS / "examples" / "samples.py"], cwd=folder, check=True)
        for name, inputs in INPUTS.items():
            files = [Path(folder, each) for each in (*inputs, "result.png")]
            subprocess.run([sys.executable, DOCS / "examples" / f"{name}.py", *files], check=True)
            side_by_side(files).save(DOCS / "pictures" / f"example_{name}.jpg", quality=75, optimize=True)


if __name__ == "__main__":
    main()
