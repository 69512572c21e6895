"""Users' OpenCL kernels run as their source means, or are refused with what to write."""

import pickle
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane._runtimes.opencl import binaries
from anylane._runtimes.opencl.includes import include_folders, name_files_in_log
from anylane.debug import Debugger
from anylane.extend import Image, OpenCLKernel, Sampler, Updated
from support.machine import linux_only, require_program

pytestmark = pytest.mark.usefixtures("opencl")

LEVELS = np.uint8([[0, 100, 200, 255]])
BYTES, FLOATS = al.Spec((1, 4), "uint8"), al.Spec((1, 4), "float32")
IMAGES = """
#define AT (int2)(get_global_id(0), 0)
#define PASTE(a, b) a##b
#define READ(kind, image) PASTE(read_image, kind)((image), AT)
typedef struct { int src; } Named;
float4 inner(int unused, read_only image2d_t picture) { return READ(KIND, picture); }
float4 outer(read_only image2d_t other) { return (inner(get_image_width(other), other)); }

kernel void copy(read_only image2d_t src,
#ifdef NEVER
    int more,
#endif
    write_only image2d_t dst)
{
    // was read_imagef(src, p)
    Named named = {0};
#if __OPENCL_VERSION__ < 100
    write_imagef(dst, AT, read_imagef(src, AT));
#else
    write_imageui(dst, AT, read_imageui(src, AT) + (uint)named.src);
#endif
}
kernel __attribute__((vec_type_hint(float4))) void through_helpers(read_only image2d_t src, write_only image2d_t dst)
{
    write_imagef(dst, AT, outer(src));
}
kernel void either(read_only image2d_t src, sampler_t sampler, global float *dst, int as_float)
{
    dst[get_global_id(0)] = as_float ? read_imagef(src, AT).x : read_imageui(src, sampler, AT).x;
}
kernel void volume(read_only image3d_t src, global float *dst) {}
"""


def image_kernel(name):
    return OpenCLKernel(IMAGES, name, options="-DKIND=f")


def test_only_the_kernels_own_accesses_decide_an_images_format():
    assert_array_equal(image_kernel("copy")(LEVELS, BYTES), LEVELS)
    np.testing.assert_allclose(image_kernel("through_helpers")(LEVELS, FLOATS), LEVELS / 255, rtol=1e-6)
    assert_array_equal(image_kernel("either")(Image(LEVELS, False), Sampler(), FLOATS, 0), LEVELS)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("copy", (np.float32(LEVELS), BYTES), "defines read_imageui for .*got float32.*use read_imagef"),
        ("copy", (LEVELS, al.Spec((1, 4), "int8")), "defines write_imageui for .*got int8.*use write_imagei or"),
        (
            "copy",
            (Image(LEVELS, True), BYTES),
            r"Image\(array, normalized=False\), since the kernel calls read_imageui",
        ),
        ("through_helpers", (np.int32(LEVELS), FLOATS), "defines read_imagef for .*got int32"),
        ("either", (LEVELS, Sampler(), FLOATS, 0), r"calls read_imagef and read_imageui on it.*Write Image\("),
        ("either", (Image(LEVELS, False), Sampler(filter="linear"), FLOATS, 0), "filter='nearest'"),
        ("either", (Image(LEVELS, False), Sampler(addressing="repeat"), FLOATS, 0), "normalized_coordinates=True"),
        ("volume", (bytes(8), FLOATS), "is an image3d_t. Use an image2d_t or a buffer"),
    ],
)
def test_undefined_image_accesses_are_refused(name, arguments, message):
    with pytest.raises(al.ValidationError, match=message):
        image_kernel(name)(*arguments)


def test_accesses_that_cannot_be_followed_need_an_image():
    source = """kernel void k(read_only image2d_t src, global float *dst)
        { int x = get_global_id(0); dst[x] = read_imageui(src, (int2)(x, 0)).x; { int src = 0; dst[x] += src; } }"""
    with pytest.raises(al.ValidationError, match=r"cannot be told.*Write Image\(array, normalized=True\)"):
        OpenCLKernel(source, "k")(LEVELS, FLOATS)
    assert_array_equal(OpenCLKernel(source, "k")(Image(LEVELS, False), FLOATS), LEVELS)


ONE = al.Spec((1,), "int32")
WITH_HEADER = """#include "value.h"
#ifdef NEVER
#include "value.h"
#include "missing.h"
#endif
#include "value.h" // again
kernel void k(global int *out) { out[INDEX] = value() + EXTRA; }"""


@pytest.fixture
def kernel_file(tmp_path):
    (folder := tmp_path / "my kernels" / "inner").mkdir(parents=True)
    (folder.parent / "value.h").write_text('#pragma once\n#include "inner/a.h"\nint value(void) { return VALUE; }')
    (folder / "a.h").write_text('#include "../value.h"\n#include "b.h"')
    (folder / "b.h").write_text("#define VALUE 1")
    (folder.parent / "k.cl").write_text(WITH_HEADER)
    return folder.parent / "k.cl"


def test_headers_are_found_read_afresh_and_carried_along(kernel_file):
    options, header = '-DINDEX=0 -DEXTRA="10 + 20"', kernel_file.parent / "inner" / "b.h"
    first = OpenCLKernel(kernel_file, "k", options=options)
    assert first(ONE) == 31
    header.write_text("#define VALUE 2")
    assert OpenCLKernel(kernel_file, "k", options=options)(ONE) == 32
    assert OpenCLKernel(WITH_HEADER, "k", options=f'{options} -I "{kernel_file.parent}"')(ONE) == 32
    header.unlink()
    assert pickle.loads(pickle.dumps(first))(ONE) == 31


def test_a_header_that_a_macro_names_is_read_afresh(tmp_path):
    source = '#define NAME "value.h"\n#include NAME\nkernel void k(global int *out) { *out = VALUE; }'
    (path := tmp_path / "k.cl").write_text(source)
    for value in (1, 2):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}")
        assert OpenCLKernel(path, "k")(ONE) == value


def test_options_keep_their_backslashes_and_quotes(monkeypatch):
    assert include_folders(r'-I C:\work\kernels -DX=1 -I"D:\my work"') == [r"C:\work\kernels", r"D:\my work"]
    monkeypatch.setattr(binaries, "_build", build := mock.Mock(wraps=binaries._build))
    options = r"-DC=10 -DUNUSED='\n'"  # each driver splits and unquotes them in its own way
    assert OpenCLKernel("kernel void k(global int *out) { *out = C; }", "k", options=options)(ONE) == 10
    assert options in build.call_args_list[0].args


def test_nvidias_line_numbers_become_the_files_own():
    source = 'first\n#line 6 "k.cl"\nsixth\nseventh'
    assert name_files_in_log("<kernel>:4:57: error; <kernel>:1:1:", source) == "k.cl:7:57: error; <kernel>:1:1:"


def test_a_build_log_names_the_file_and_line(kernel_file):
    with pytest.raises(al.CompileError, match=r"k\.cl:7:\d+.*EXTRA"):
        OpenCLKernel(kernel_file, "k", options="-DINDEX=0")(ONE)


@linux_only
def test_a_finding_names_the_file_and_line(kernel_file):
    require_program("oclgrind")
    g = al.Graph()
    kernel = OpenCLKernel(kernel_file, "k", options="-DINDEX=1 -DEXTRA=0")
    g.output("y", kernel(Updated(g.input("x", (1,), "int32"))))
    (finding,) = Debugger(g, {"x": np.int32([0])}).oclgrind("k_1")
    assert (finding.kind, finding.file, finding.line) == ("invalid write", str(kernel_file), 7)


BUFFERS = """
typedef uchar3 Pixel;
typedef float Real;
typedef struct { uchar tag; float weight; } Item;
kernel void green(global const uchar3 *src, global uchar *dst) { dst[get_global_id(0)] = src[get_global_id(0)].y; }
kernel void pixels(global const Pixel *src, global uchar *dst) {}
kernel void rgba(global const uchar4 *src, global uchar *dst) {}
kernel void scale(global const Real *src, global Real *dst, Real by)
{
    dst[get_global_id(0)] = src[get_global_id(0)] * by;
}
kernel void offset(global float4 *points, float4 a, float3 b) { points[get_global_id(0)] += a + (float4)(b, 0); }
kernel void combine(global const Item *src, global Item *dst, Item other)
{
    int i = get_global_id(0);
    dst[i].tag = src[i].tag + other.tag, dst[i].weight = src[i].weight * other.weight;
}
kernel void count(global const uchar *src, global int *bins) { atomic_inc(bins + src[get_global_id(0)]); }
"""
PACKED = np.dtype([("tag", "u1"), ("weight", "f4")])
ITEM = np.dtype(PACKED.descr, align=True)
ITEMS = np.array([(1, 0.5), (2, 4)], ITEM)
RGB = np.zeros((1, 4, 3), np.uint8)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("green", (RGB, BYTES), r"a last axis of 4.*declare the parameter uchar\* and use vload3"),
        ("green", (RGB.ravel(), BYTES), "a last axis of 4"),
        ("pixels", (RGB, BYTES), "a last axis of 4"),
        ("rgba", (RGB, BYTES), "a last axis that is a multiple of 4"),
        ("scale", (np.float64(LEVELS), FLOATS, 2), "expected an array of float32"),
        ("combine", (np.zeros(8, PACKED), al.Spec((8,), ITEM), ITEMS[0]), "elements of 8 bytes.*has 5 bytes.*align"),
        ("combine", (ITEMS, al.Spec((2,), ITEM), np.zeros((), PACKED)), "expected 8 bytes, got 5 bytes"),
        ("combine", (np.zeros(2, [("a", "O")]), al.Spec((2,), ITEM), ITEMS[0]), "structs of numbers"),
    ],
)
def test_elements_of_the_wrong_size_are_refused(name, arguments, message):
    with pytest.raises(al.ValidationError, match=message):
        OpenCLKernel(BUFFERS, name)(*arguments)


def test_padded_pixels_typedefs_and_pyopencls_vectors():
    from pyopencl import cltypes

    assert OpenCLKernel(BUFFERS, "green")(np.arange(16, dtype=np.uint8).reshape(1, 4, 4), BYTES).tolist() == [
        [1, 5, 9, 13]
    ]
    assert_array_equal(OpenCLKernel(BUFFERS, "scale")(np.float32(LEVELS), FLOATS, 2), LEVELS * 2.0)
    a, b = cltypes.make_float4(1, 2, 3, 4), cltypes.make_float3(10, 20, 30)
    moved = OpenCLKernel(BUFFERS, "offset")(Updated(np.zeros(3, cltypes.float4)), a, b)
    assert moved.dtype == cltypes.float4 and moved.tolist() == [(11, 22, 33, 4)] * 3


def test_arrays_of_structs():
    import pyopencl.array

    combine, spec, expected = OpenCLKernel(BUFFERS, "combine"), al.Spec((2,), ITEM), [(3, 2), (4, 16)]
    for items in (ITEMS, ITEMS.astype(ITEM.newbyteorder()), ITEMS.repeat(2)[::2], ITEMS.tobytes()):
        result = combine(items, spec, ITEMS[1])
        assert result.dtype == ITEM and result.tolist() == expected
    assert combine(ITEMS, spec, ITEMS[1], out=np.zeros(2, ITEM)).tolist() == expected
    queue = pyopencl.CommandQueue(al.to_device(LEVELS, "opencl").pyopencl().context)
    mine = pyopencl.array.to_device(queue, ITEMS)
    assert combine(mine, spec, ITEMS[1], out=pyopencl.array.empty_like(mine)).get().tolist() == expected


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_results_start_as_zeros_and_any_array_will_do():
    count, values = OpenCLKernel(BUFFERS, "count"), np.uint8([0, 2, 2, 3])
    for given in (values, memoryview(values), bytearray(values), values.tobytes(), OnlyDLPack(values)):
        assert count(given, al.Spec((4,), "int32")).tolist() == [1, 0, 2, 1]
    out = al.to_device(np.full(4, 9, np.int32), "opencl")
    assert count(values, al.Spec((4,), "int32"), out=out).numpy().tolist() == [1, 0, 2, 1]
    assert image_kernel("copy")(LEVELS, BYTES).tolist() == LEVELS.tolist()
    assert image_kernel("copy")(LEVELS, BYTES, global_size=2).tolist() == [[0, 100, 0, 0]]
