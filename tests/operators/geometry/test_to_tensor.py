"""`image_to_tensor`, beside OpenCV and Pillow."""

import cv2
import numpy as np
from PIL import Image

import anylane as al
from support.photos import RGB, assert_near

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def test_as_a_blob():
    expected = cv2.dnn.blobFromImage(RGB, 0.5, (160, 96), (10, 20, 30), swapRB=True)
    assert_near(al.image_to_tensor(RGB, (96, 160), channels=(2, 1, 0), scale=0.5, mean=(5, 10, 15)), expected, 0.5)


def test_a_letterbox():
    inside = cv2.resize(RGB, (200, 178))
    for align, top in (("center", 11), ("top_left", 0)):
        expected = cv2.copyMakeBorder(inside, top, 22 - top, 0, 0, cv2.BORDER_CONSTANT, value=(114,) * 3)
        ours = al.image_to_tensor(RGB, (200, 200), fit="letterbox", align=align, border_value=114)
        assert_near(ours * 255, expected.transpose(2, 0, 1)[None], 1.001)


def test_a_crop_as_classifiers_are_trained():
    cropped = np.asarray(Image.fromarray(RGB).resize((112, 100), Image.BICUBIC))[:, 6:106]
    options = {"interpolation": "bicubic", "antialias": True, "mean": MEAN, "deviation": DEVIATION, "layout": "nhwc"}
    ours = al.image_to_tensor(RGB, (100, 100), fit="crop", **options, target="reference")
    assert_near((ours * DEVIATION + MEAN) * 255, cropped[None], 1.001)
