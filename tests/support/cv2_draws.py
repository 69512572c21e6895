"""Draws random arguments for OpenCV's functions."""

import io

import cv2
import numpy as np
import skimage.data
from PIL import Image

DEPTHS = ("uint8", "int8", "uint16", "int16", "int32", "float32", "float64")
USUAL = ("uint8", "uint8", "uint8", "uint8", "float32", "float32", "uint16", "int16", "float64", "int8", "int32")


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def whole(self, low, high):
        """Returns an int from `low` to `high`, inclusive."""
        return int(self.rng.integers(low, high + 1))

    def real(self, low, high):
        return float(self.rng.uniform(low, high))

    def flag(self):
        return self.of(False, True)

    def size(self, low=1, high=40):
        return self.whole(low, high), self.whole(low, high)

    def values(self, shape, dtype):
        if np.dtype(dtype).kind == "f":
            return self.rng.random(shape).astype(dtype)
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def image(self, dtypes=USUAL, channels=(0, 0, 1, 3, 3, 3, 2, 4, 5), size=None):
        """Returns noise, which is at times a strided view. 0 channels is `(H, W)`."""
        count = self.of(*channels)
        height, width = size or self.size(5)
        whole = self.values((height, 2 * width, count) if count else (height, 2 * width), self.of(*dtypes))
        return self.of(whole[:, :width].copy(), whole[:, :width].copy(), whole[:, :width], whole[::-1, ::2])

    def like(self, src):
        return self.values(src.shape, src.dtype)

    def grey(self):
        """Returns part of a photo."""
        (height, width), (top, left) = self.size(30, 70), self.size(60, 300)
        return skimage.data.camera()[top : top + height, left : left + width].copy()

    def mask(self, shape):
        return self.rng.integers(0, 3, shape[:2], np.uint8) * np.uint8(self.of(1, 127))

    def maybe_mask(self, src):
        return self.of(None, self.mask(src.shape))

    def blobs(self):
        smooth = cv2.GaussianBlur(self.values(self.size(8), "uint8"), (0, 0), self.real(0.5, 2))
        return np.uint8(smooth > self.of(0, 120, 128, 128, 135, 255)) * np.uint8(self.of(1, 255))

    def edges(self):
        return cv2.Canny(self.grey(), 30, 90)

    def scalar(self):
        number = self.of(lambda: self.whole(0, 255), lambda: self.whole(-300, 300), lambda: self.real(-3, 300))
        return self.of(number(), number(), *(tuple(number() for _ in range(count)) for count in (1, 3, 3, 4)))

    def operands(self, dtypes=USUAL):
        src = self.image(dtypes)
        src = self.of(src, src, src, src, src, src.ravel())
        vector = self.rng.uniform(0.5, 90, self.of(3, 4, (1, 3), (4, 1))).astype(self.of("float64", "float32", "uint8"))
        other = self.of(
            self.like(src),
            self.like(src),
            self.scalar(),
            self.scalar(),
            vector,
            self.values(src.shape, self.of(*dtypes)),
        )
        return self.of((src, other), (src, other), (other, src))

    def depth(self):
        return self.of(-1, -1, -1, -1, cv2.CV_8U, cv2.CV_16S, cv2.CV_16U, cv2.CV_32F, cv2.CV_32F, cv2.CV_64F)

    def border(self):
        return self.of(0, 1, 2, 3, 4, 4, 4, 1 | cv2.BORDER_ISOLATED)

    def anchor(self, width, height):
        return self.of((-1, -1), (-1, -1), (self.whole(-1, width - 1), self.whole(-1, height - 1)))

    def point(self):
        return self.size(-10, 50)

    def points(self, dtypes=("int32", "float32")):
        """Returns points of which none repeats."""
        flat = self.rng.choice(60 * 60, self.whole(4, 12), replace=False)
        points = np.stack(np.divmod(flat, 60), 1).astype(self.of(*dtypes)) - 5
        points += self.rng.random(points.shape).astype(points.dtype)
        return self.of(points, points[:, None])

    def contour(self):
        canvas = cv2.fillPoly(np.zeros((60, 60), np.uint8), [cv2.convexHull(self.points(["int32"]))], 255)
        return cv2.findContours(canvas, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0]

    def quadrilateral(self):
        return np.float32(self.rng.uniform(-6, 6, (4, 2)) + np.array([[0, 0], [30, 0], [30, 30], [0, 30]]))

    def affine(self):
        turn = cv2.getRotationMatrix2D((self.real(0, 30), self.real(0, 30)), self.real(-180, 180), self.real(0.5, 2))
        shift = np.float64([[1, 0, self.whole(-9, 9) / 2], [0, 1, self.whole(-9, 9) / 2]])
        return self.of(turn, turn, turn, shift).astype(self.of("float64", "float32"))

    def perspective(self):
        return cv2.getPerspectiveTransform(self.quadrilateral(), self.quadrilateral())

    def footprint(self):
        width, height = self.size(1, 6)
        footprint = cv2.getStructuringElement(self.whole(0, 2), (width, height))
        return self.of(
            None, footprint, footprint, footprint.astype(float), self.mask((height, width)) | footprint[::-1]
        )

    def canvas(self):
        return self.image(channels=(0, 1, 3, 3, 4)).copy()

    def encoded(self):
        """Returns an image file's bytes, as Pillow or OpenCV writes them."""
        (height, width), (top, left) = self.size(8), self.size(0, 300)
        pixels = skimage.data.astronaut()[top : top + height, left : left + width]
        picture, file = Image.fromarray(np.dstack([pixels, self.values((height, width), "uint8")])), io.BytesIO()
        name = self.of("JPEG", "JPEG", "PNG", "PNG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF", "deep")
        if name == "deep":
            return cv2.imencode(".png", self.image(["uint16"], (0, 3)))[1]
        modes = {
            "JPEG": ("L", "RGB", "RGB", "CMYK"),
            "PPM": ("1", "L", "RGB"),
            "PNG": ("1", "L", "LA", "P", "RGB", "RGBA"),
        }
        (exif := Image.Exif())[274] = self.of(1, 1, self.whole(1, 8))
        picture.convert(self.of(*modes.get(name, ("L", "RGB", "RGB", "RGBA", "P")))).save(file, name, exif=exif)
        return np.frombuffer(self.of(*[file.getvalue()] * 9, file.getvalue()[:-40], b"not a picture"), np.uint8)

    def mistake(self, value):
        """Returns something that is probably wrong in place of an argument."""
        others = [
            None,
            "text",
            1.5,
            -1,
            0,
            2**31,
            True,
            (),
            (3,),
            (2.5, 3.5),
            (-3, 3),
            [1, 2, 3],
            np.zeros((0, 0), np.uint8),
        ]
        if isinstance(value, np.ndarray) and value.ndim:
            others += [value[None], value[:1], value[:0], value.ravel(), value.tolist(), value.T]
            others += [value.astype(dtype) for dtype in ("bool", "int64", "float16", "float64", "uint8")]
        elif isinstance(value, int):
            others += [value + 1, value + 2, -value, float(value), np.int16(value & 255), 99] * 2
        return self.of(*others)
