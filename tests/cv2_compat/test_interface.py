"""What the differential test does not reach: names, files, objects and settings."""

import inspect
import re

import cv2
import numpy as np
import pytest
import skimage.data

import anylane as al
import anylane.cv2 as ours
import write_cv2_names

pytestmark = pytest.mark.usefixtures("on_reference")
PHOTO = skimage.data.chelsea()[:60, :90]


def test_constants_have_opencvs_values():
    shared = [name for name in ours.__all__ if type(getattr(ours, name)) in (int, float) and hasattr(cv2, name)]
    assert len(shared) > 1500 and [getattr(ours, name) for name in shared] == [getattr(cv2, name) for name in shared]
    assert ours.CV_MAKETYPE(ours.CV_32F, 3) == cv2.CV_32FC3
    assert "INTER_AREA = 3\n" in write_cv2_names.constants() and " imshow" in write_cv2_names.names()


def test_parameters_have_opencvs_names_and_order():
    checked = 0
    for module, real in ((ours, cv2), (ours.dnn, cv2.dnn)):
        for name in (name for name in module.__all__ if inspect.isfunction(getattr(module, name))):
            overloads = re.findall(rf"(?m)^{name}\((.*)\) ->", getattr(real, name).__doc__ or "")
            parameters = list(inspect.signature(getattr(module, name)).parameters)
            if overloads and "args" not in parameters:
                assert parameters in [re.findall(r"\w+", each) for each in overloads], name
                checked += 1
    assert checked > 110


@pytest.mark.parametrize("name", ["photo.png", "café 1.JPG", "photo.bmp", "photo.webp", "photo.tiff"])
def test_files_are_written_and_read_as_opencv_does(tmp_path, name):
    assert ours.imwrite(tmp_path / name, PHOTO) is True and cv2.imwrite(str(tmp_path / f"real {name}"), PHOTO)
    expected = cv2.imread(str(tmp_path / f"real {name}"))
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / name)), expected)
    np.testing.assert_array_equal(read := ours.imread(str(tmp_path / f"real {name}")), expected)
    assert read.flags.writeable and read.flags.c_contiguous


def test_a_file_that_is_absent_or_no_image_is_none_and_a_refusal_loses_nothing(tmp_path):
    (text := tmp_path / "notes.png").write_text("some notes")
    assert ours.imread(tmp_path / "absent.png") is ours.imread(text) is ours.imread(tmp_path) is None
    assert ours.imwrite(tmp_path / "absent" / "photo.png", PHOTO) is False
    with pytest.raises(ours.error, match=r"cv2.imwrite: img: expected uint16 or uint8, got float32"):
        ours.imwrite(text, PHOTO.astype(np.float32))
    assert text.read_text() == "some notes"


def test_a_refusal_is_an_anylane_error_and_leaves_dst_alone():
    dst = np.ones((4, 4, 3), np.uint8)
    with pytest.raises(al.ValidationError, match=r"cv2.resize: interpolation"):
        ours.resize(PHOTO, (4, 4), dst, interpolation=99)
    assert (dst == 1).all()
    with pytest.raises(AttributeError, match=r"no 'imshow'.*accelerate"):
        ours.imshow  # noqa: B018


def test_a_result_may_replace_its_source():
    image = PHOTO.copy()
    assert ours.GaussianBlur(image, (5, 5), 0, image) is image
    np.testing.assert_array_equal(image, cv2.GaussianBlur(PHOTO, (5, 5), 0))


def test_clahe_keeps_its_settings():
    clahe = ours.createCLAHE()
    clahe.setClipLimit(3), clahe.setTilesGridSize((2, 5))
    assert (clahe.getClipLimit(), clahe.getTilesGridSize()) == (3.0, (2, 5))
    expected = cv2.createCLAHE(3, (2, 5)).apply(PHOTO[..., 0])
    assert np.abs(clahe.apply(PHOTO[..., 0]) - expected.astype(int)).max() <= 1


def test_the_thread_limit_is_only_for_the_adapters():
    al.set_num_threads(5)
    try:
        ours.setNumThreads(0)
        assert (ours.getNumThreads(), al.get_num_threads()) == (1, 5)
    finally:
        ours.setNumThreads(-1)
    assert ours.getNumThreads() == 5
    assert 0 <= -(ours.getTickCount() - ours.getTickCount()) / ours.getTickFrequency() < 60
