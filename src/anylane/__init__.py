"""Vision and neural-network operators that run fast, and give the same pixels, on any CPU and on OpenCL.

>>> import anylane as al, numpy as np
>>> al.resize(np.array([[0, 12]], np.uint8), (1, 4))
array([[ 0,  3,  9, 12]], dtype=uint8)
"""

import importlib as _importlib
import os as _os
import time as _time
import typing as _typing

from ._base.errors import CompileError, Error, ResourceError, TargetUnavailable, ValidationError
from ._base.interrupts import defer_interrupts as _defer_interrupts
from ._hardware.numpy_guard import require_usable_numpy as _require_usable_numpy

if _typing.TYPE_CHECKING:
    from ._core.plan import Plan as Plan
    from ._graphs.graph import Graph as Graph
    from ._operators.color.channels import combine_channels as combine_channels, extract_channel as extract_channel
    from ._operators.color.convert import convert_color as convert_color
    from ._operators.detection.ctc import ctc_greedy_decode as ctc_greedy_decode
    from ._operators.detection.detection_output import detection_output as detection_output, proposal as proposal
    from ._operators.detection.nms import (
        box_nms_with_limit as box_nms_with_limit,
        non_max_suppression as non_max_suppression,
    )
    from ._operators.detection.prior_box import prior_box as prior_box, prior_box_clustered as prior_box_clustered
    from ._operators.detection.roi import ps_roi_pool as ps_roi_pool, roi_align as roi_align, roi_pool as roi_pool
    from ._operators.detection.yolo import region_yolo as region_yolo, reorg_yolo as reorg_yolo
    from ._operators.elementwise.activations import (
        clip as clip,
        elu as elu,
        gelu as gelu,
        hard_sigmoid as hard_sigmoid,
        hard_swish as hard_swish,
        leaky_relu as leaky_relu,
        relu as relu,
        sigmoid as sigmoid,
        softplus as softplus,
        swish as swish,
        tanh as tanh,
    )
    from ._operators.elementwise.arithmetic import (
        absdiff as absdiff,
        add as add,
        add_weighted as add_weighted,
        convert_depth as convert_depth,
        divide as divide,
        maximum as maximum,
        minimum as minimum,
        multiply as multiply,
        subtract as subtract,
    )
    from ._operators.elementwise.logic import (
        bitwise_and as bitwise_and,
        bitwise_not as bitwise_not,
        bitwise_or as bitwise_or,
        bitwise_xor as bitwise_xor,
        equal as equal,
        greater as greater,
        greater_equal as greater_equal,
        less as less,
        less_equal as less_equal,
        logical_and as logical_and,
        logical_not as logical_not,
        logical_or as logical_or,
        logical_xor as logical_xor,
        not_equal as not_equal,
    )
    from ._operators.elementwise.math import (
        absolute as absolute,
        cast as cast,
        ceil as ceil,
        cos as cos,
        erf as erf,
        exp as exp,
        floor as floor,
        log as log,
        negative as negative,
        power as power,
        reciprocal as reciprocal,
        rint as rint,
        sin as sin,
        sqrt as sqrt,
    )
    from ._operators.elementwise.select import (
        copy as copy,
        fill as fill,
        lookup as lookup,
        select as select,
        threshold as threshold,
    )
    from ._operators.features.fast import fast_corners as fast_corners
    from ._operators.features.harris import harris_corners as harris_corners, harris_response as harris_response
    from ._operators.features.hog import hog as hog, hog_detect as hog_detect
    from ._operators.features.match_template import match_template as match_template
    from ._operators.features.optical_flow import optical_flow as optical_flow
    from ._operators.filters.bilateral import bilateral_filter as bilateral_filter
    from ._operators.filters.linear import (
        box_blur as box_blur,
        filter2d as filter2d,
        gaussian_blur as gaussian_blur,
        separable_filter as separable_filter,
    )
    from ._operators.filters.rank import (
        dilate as dilate,
        erode as erode,
        median_blur as median_blur,
        rank_filter as rank_filter,
        suppress_non_maxima as suppress_non_maxima,
    )
    from ._operators.geometry.flip_rotate import flip as flip, rotate as rotate
    from ._operators.geometry.pad import pad as pad
    from ._operators.geometry.remap import remap as remap
    from ._operators.geometry.resize import resize as resize
    from ._operators.geometry.undistort import undistort_maps as undistort_maps
    from ._operators.geometry.warp import warp_affine as warp_affine, warp_perspective as warp_perspective
    from ._operators.gradients.canny import canny as canny
    from ._operators.gradients.derivatives import (
        derivative as derivative,
        laplacian as laplacian,
        scharr as scharr,
        sobel as sobel,
    )
    from ._operators.gradients.polar import magnitude as magnitude, phase as phase
    from ._operators.linalg.gemm import gemm as gemm
    from ._operators.nn.conv import conv as conv, conv_transpose as conv_transpose, fully_connected as fully_connected
    from ._operators.nn.dropout import dropout as dropout
    from ._operators.nn.im2col import col2im as col2im, im2col as im2col
    from ._operators.nn.norm import (
        batch_norm as batch_norm,
        instance_norm as instance_norm,
        lp_normalize as lp_normalize,
        mean_variance_norm as mean_variance_norm,
        normalize_planar_yuv as normalize_planar_yuv,
    )
    from ._operators.nn.pool import average_pool as average_pool, max_pool as max_pool
    from ._operators.nn.softmax import (
        layer_norm as layer_norm,
        local_response_norm as local_response_norm,
        softmax as softmax,
    )
    from ._operators.pyramids.pyramid_up import pyramid_down as pyramid_down, pyramid_up as pyramid_up
    from ._operators.pyramids.pyramids import (
        gaussian_pyramid as gaussian_pyramid,
        laplacian_pyramid as laplacian_pyramid,
        reconstruct_pyramid as reconstruct_pyramid,
    )
    from ._operators.statistics.accumulate import (
        accumulate as accumulate,
        accumulate_squared as accumulate_squared,
        accumulate_weighted as accumulate_weighted,
    )
    from ._operators.statistics.histogram import equalize_histogram as equalize_histogram, histogram as histogram
    from ._operators.statistics.integral import integral as integral
    from ._operators.statistics.mean_deviation import mean_deviation as mean_deviation, min_max as min_max
    from ._operators.tensors.concatenate import concatenate as concatenate, pad_tensor as pad_tensor, shift as shift
    from ._operators.tensors.gather import gather as gather
    from ._operators.tensors.grid_sample import grid_sample as grid_sample
    from ._operators.tensors.interpolate import interpolate as interpolate
    from ._operators.tensors.reduce import argmax as argmax, argmin as argmin, reduce as reduce
    from ._operators.tensors.reshape import (
        broadcast_to as broadcast_to,
        reshape as reshape,
        strided_slice as strided_slice,
    )
    from ._operators.tensors.top_k import top_k as top_k
    from ._operators.tensors.transpose import transpose as transpose
    from ._runtimes.devices import to_device as to_device
    from ._runtimes.gpu.tensor import DeviceTensor as DeviceTensor
    from ._runtimes.spec import Spec as Spec
    from ._runtimes.targets import current_target as current_target, targets as targets, use as use
    from ._runtimes.threads import get_num_threads as get_num_threads, set_num_threads as set_num_threads
    from ._storage.bundles import load_bundle as load_bundle

__version__ = "0.1.0"
_IMPORTED = _time.time()

# Names load on first use, so that importing anylane cannot die inside NumPy on an old CPU.
_MODULES = {
    "_operators.elementwise.arithmetic": "absdiff add add_weighted convert_depth divide maximum minimum "
    "multiply subtract",
    "_operators.elementwise.select": "copy fill lookup select threshold",
    "_operators.elementwise.logic": "bitwise_and bitwise_not bitwise_or bitwise_xor equal greater "
    "greater_equal less less_equal logical_and logical_not logical_or logical_xor not_equal",
    "_operators.geometry.pad": "pad",
    "_operators.tensors.transpose": "transpose",
    "_operators.geometry.remap": "remap",
    "_operators.geometry.resize": "resize",
    "_operators.linalg.gemm": "gemm",
    "_operators.filters.linear": "box_blur filter2d gaussian_blur separable_filter",
    "_operators.filters.rank": "dilate erode median_blur rank_filter suppress_non_maxima",
    "_operators.filters.bilateral": "bilateral_filter",
    "_operators.gradients.derivatives": "derivative laplacian scharr sobel",
    "_operators.gradients.polar": "magnitude phase",
    "_operators.gradients.canny": "canny",
    "_operators.geometry.warp": "warp_affine warp_perspective",
    "_operators.geometry.undistort": "undistort_maps",
    "_operators.geometry.flip_rotate": "flip rotate",
    "_operators.color.convert": "convert_color",
    "_operators.color.channels": "combine_channels extract_channel",
    "_operators.statistics.histogram": "equalize_histogram histogram",
    "_operators.statistics.mean_deviation": "mean_deviation min_max",
    "_operators.statistics.integral": "integral",
    "_operators.statistics.accumulate": "accumulate accumulate_squared accumulate_weighted",
    "_operators.pyramids.pyramid_up": "pyramid_down pyramid_up",
    "_operators.pyramids.pyramids": "gaussian_pyramid laplacian_pyramid reconstruct_pyramid",
    "_operators.features.fast": "fast_corners",
    "_operators.features.harris": "harris_corners harris_response",
    "_operators.features.optical_flow": "optical_flow",
    "_operators.features.hog": "hog hog_detect",
    "_operators.features.match_template": "match_template",
    "_operators.elementwise.math": "absolute cast ceil cos erf exp floor log negative power reciprocal rint sin sqrt",
    "_operators.elementwise.activations": "clip elu gelu hard_sigmoid hard_swish "
    "leaky_relu relu sigmoid softplus swish tanh",
    "_operators.tensors.reshape": "broadcast_to reshape strided_slice",
    "_operators.tensors.concatenate": "concatenate pad_tensor shift",
    "_operators.tensors.gather": "gather",
    "_operators.tensors.reduce": "argmax argmin reduce",
    "_operators.tensors.top_k": "top_k",
    "_operators.tensors.interpolate": "interpolate",
    "_operators.tensors.grid_sample": "grid_sample",
    "_operators.nn.conv": "conv conv_transpose fully_connected",
    "_operators.nn.pool": "average_pool max_pool",
    "_operators.nn.norm": "batch_norm instance_norm lp_normalize mean_variance_norm normalize_planar_yuv",
    "_operators.nn.softmax": "layer_norm local_response_norm softmax",
    "_operators.nn.im2col": "col2im im2col",
    "_operators.nn.dropout": "dropout",
    "_operators.detection.prior_box": "prior_box prior_box_clustered",
    "_operators.detection.nms": "box_nms_with_limit non_max_suppression",
    "_operators.detection.detection_output": "detection_output proposal",
    "_operators.detection.roi": "ps_roi_pool roi_align roi_pool",
    "_operators.detection.yolo": "region_yolo reorg_yolo",
    "_operators.detection.ctc": "ctc_greedy_decode",
    "_core.plan": "Plan",
    "_graphs.graph": "Graph",
    "_storage.bundles": "load_bundle",
    "_runtimes.devices": "to_device",
    "_runtimes.gpu.tensor": "DeviceTensor",
    "_runtimes.spec": "Spec",
    "_runtimes.targets": "current_target targets use",
    "_runtimes.threads": "get_num_threads set_num_threads",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
_WITHOUT_NUMPY = ("_storage.bundles", "_runtimes.targets", "_runtimes.threads")

__all__ = ["CompileError", "Error", "ResourceError", "TargetUnavailable", "ValidationError"]
__all__ += sorted(_HOMES)

if not _os.path.isdir(_os.path.join(__path__[0], "cpu_variants")):
    # In a checkout, kernels/ and cpu_variants/ stand beside src/. The wheel moves them inside the package.
    __path__.append(_os.path.dirname(_os.path.dirname(__path__[0])))

_importlib.import_module(
    "._runtimes.threadpoolctl_controller", __name__
)  # now, since a limit may be set before any operator is used

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("debug", "extend", "onnx", "testing"):
            return _importlib.import_module(f".{name}", __name__)
        if name not in _HOMES:
            from ._base.suggestions import did_you_mean

            hint = "" if name.startswith("_") else did_you_mean(name, __all__)
            raise AttributeError(f"module 'anylane' has no attribute {name!r}" + (hint and f": {hint}"))
        with _defer_interrupts():
            if _HOMES[name] not in _WITHOUT_NUMPY:
                _require_usable_numpy()
            globals()[name] = value = getattr(_importlib.import_module(f".{_HOMES[name]}", __name__), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
