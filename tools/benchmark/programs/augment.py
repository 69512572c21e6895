"""An albumentations pipeline for training a classifier, in this process or in DataLoader workers."""

import os
import sys
from pathlib import Path
from typing import Any

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import cv2
import numpy as np
from _harness import measure

BATCH, BATCHES = 32, 40


class Photos:
    """Decoded photos, each augmented under the seed of its index."""

    def __init__(self, folder: Path) -> None:
        self.photos = [cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in sorted(folder.glob("photo*.jpg"))]
        self.transform = A.Compose(
            [
                A.RandomResizedCrop((224, 224)),
                A.HorizontalFlip(),
                A.Affine(scale=(0.9, 1.1), rotate=(-15, 15), border_mode=cv2.BORDER_REFLECT_101, p=0.5),
                A.ColorJitter(p=0.8),
                A.GaussianBlur(p=0.5),
                A.ToGray(p=0.2),
                A.CoarseDropout(p=0.25),
                A.Normalize(),
            ]
        )

    def __len__(self) -> int:
        return BATCH * (BATCHES + 1)

    def __getitem__(self, index: int) -> np.ndarray:
        self.transform.set_random_seed(index)
        return self.transform(image=self.photos[index % len(self.photos)])["image"]


def summary(batch: Any) -> list[float]:
    return [float(image[::16, ::16].mean()) for image in batch[:2]]


if __name__ == "__main__":
    cv2.setNumThreads(0)  # as albumentations advises
    photos, workers = Photos(Path(sys.argv[1])), int(sys.argv[3])
    if workers:
        from torch.utils.data import DataLoader

        batches: Any = iter(DataLoader(photos, BATCH, num_workers=workers))  # type: ignore[arg-type]
    else:
        batches = ([photos[start + i] for i in range(BATCH)] for start in range(0, len(photos), BATCH))
    measure(lambda _: summary(next(batches)), 0, range(BATCHES))
