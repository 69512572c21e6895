# Written by tools/write_stubs.py. Edit that.
import typing

import anylane._operators.signatures as _signatures

from . import cv2 as cv2, debug as debug, extend as extend, onnx as onnx, testing as testing
from ._accelerate.switch import accelerate as accelerate
from ._base.errors import (
    CompileError as CompileError,
    Error as Error,
    ResourceError as ResourceError,
    TargetUnavailable as TargetUnavailable,
    ValidationError as ValidationError,
)
from ._core.plan import Plan as Plan
from ._graphs.graph import Graph as Graph
from ._kernel_language.decorator import kernel as kernel
from ._kernel_language.primitives import (
    atomic_add as atomic_add,
    atomic_max as atomic_max,
    atomic_min as atomic_min,
    grid as grid,
)
from ._runtimes.devices import to_device as to_device
from ._runtimes.gpu.tensor import DeviceTensor as DeviceTensor
from ._runtimes.spec import Spec as Spec
from ._runtimes.targets import current_target as current_target, targets as targets, use as use
from ._runtimes.threads import get_num_threads as get_num_threads, set_num_threads as set_num_threads
from ._storage.bundles import load_bundle as load_bundle

__version__: str
__all__: list[str]
_IMPORTED: float

from ._host.drawing import draw_line as draw_line
from ._host.drawing import draw_polygons as draw_polygons
from ._host.drawing import fill_polygons as fill_polygons
from ._host.drawing import fill_convex_polygon as fill_convex_polygon
from ._host.drawing import draw_rectangle as draw_rectangle
from ._host.drawing import draw_circle as draw_circle
from ._host.enclosing import bounding_box as bounding_box
from ._host.enclosing import minimum_rectangle as minimum_rectangle
from ._host.enclosing import rectangle_corners as rectangle_corners
from ._host.enclosing import minimum_circle as minimum_circle
from ._host.fitting import fit_transform as fit_transform
from ._host.moments import polygon_moments as polygon_moments
from ._host.moments import central_moments as central_moments
from ._host.moments import hu_moments as hu_moments
from ._host.polygons import polygon_area as polygon_area
from ._host.polygons import arc_length as arc_length
from ._host.polygons import distance_to_polygon as distance_to_polygon
from ._host.polygons import convex_hull as convex_hull
from ._host.polygons import simplify_polygon as simplify_polygon
from ._host.structuring import structuring_element as structuring_element
from ._host.transforms import rotation_matrix as rotation_matrix
from ._host.transforms import affine_matrix as affine_matrix
from ._host.transforms import perspective_matrix as perspective_matrix
from ._host.transforms import invert_matrix as invert_matrix
from ._host.transforms import transform_points as transform_points

if not typing.TYPE_CHECKING:  # These tell lazy_loader where the operators are.
    from ._operators.elementwise.arithmetic import absdiff
    from ._operators.elementwise.math import absolute
    from ._operators.statistics.accumulate import accumulate
    from ._operators.statistics.accumulate import accumulate_squared
    from ._operators.statistics.accumulate import accumulate_weighted
    from ._operators.filters.adaptive_threshold import adaptive_threshold
    from ._operators.elementwise.arithmetic import add
    from ._operators.elementwise.arithmetic import add_weighted
    from ._operators.tensors.reduce import argmax
    from ._operators.tensors.reduce import argmin
    from ._operators.nn.attention import attention
    from ._operators.statistics.auto_threshold import auto_threshold
    from ._operators.nn.pool import average_pool
    from ._operators.nn.norm import batch_norm
    from ._operators.filters.bilateral import bilateral_filter
    from ._operators.elementwise.logic import bitwise_and
    from ._operators.elementwise.logic import bitwise_not
    from ._operators.elementwise.logic import bitwise_or
    from ._operators.elementwise.logic import bitwise_xor
    from ._operators.quantization.block_gemm import block_quantized_gemm
    from ._operators.filters.linear import box_blur
    from ._operators.detection.nms import box_nms_with_limit
    from ._operators.tensors.reshape import broadcast_to
    from ._operators.gradients.canny import canny
    from ._operators.elementwise.math import cast
    from ._operators.elementwise.math import ceil
    from ._operators.statistics.clahe import clahe
    from ._operators.elementwise.activations import clip
    from ._operators.nn.im2col import col2im
    from ._operators.color.channels import combine_channels
    from ._operators.tensors.concatenate import concatenate
    from ._operators.regions.components import connected_components
    from ._operators.nn.conv import conv
    from ._operators.nn.conv import conv_transpose
    from ._operators.color.convert import convert_color
    from ._operators.elementwise.arithmetic import convert_depth
    from ._operators.elementwise.select import copy
    from ._operators.elementwise.math import cos
    from ._operators.statistics.norm import count_nonzero
    from ._operators.detection.ctc import ctc_greedy_decode
    from ._operators.tensors.cumulative import cumulative
    from ._operators.quantization.quantize import dequantize
    from ._operators.gradients.derivatives import derivative
    from ._operators.detection.detection_output import detection_output
    from ._operators.filters.morphology import dilate
    from ._operators.regions.distance import distance_transform
    from ._operators.elementwise.arithmetic import divide
    from ._operators.nn.dropout import dropout
    from ._operators.quantization.quantize import dynamic_quantize
    from ._operators.elementwise.elementary import elementary
    from ._operators.elementwise.activations import elu
    from ._operators.elementwise.logic import equal
    from ._operators.statistics.histogram import equalize_histogram
    from ._operators.elementwise.math import erf
    from ._operators.filters.morphology import erode
    from ._operators.elementwise.math import exp
    from ._operators.color.channels import extract_channel
    from ._operators.features.fast import fast_corners
    from ._operators.fft.fft import fft
    from ._operators.fft.fft import fft2
    from ._operators.elementwise.select import fill
    from ._operators.filters.linear import filter2d
    from ._operators.regions.contours import find_contours
    from ._operators.geometry.flip_rotate import flip
    from ._operators.regions.flood_fill import flood_fill
    from ._operators.elementwise.math import floor
    from ._operators.nn.conv import fully_connected
    from ._operators.tensors.gather import gather
    from ._operators.filters.linear import gaussian_blur
    from ._operators.pyramids.pyramids import gaussian_pyramid
    from ._operators.elementwise.activations import gelu
    from ._operators.linalg.gemm import gemm
    from ._operators.elementwise.logic import greater
    from ._operators.elementwise.logic import greater_equal
    from ._operators.tensors.grid_sample import grid_sample
    from ._operators.elementwise.activations import hard_sigmoid
    from ._operators.elementwise.activations import hard_swish
    from ._operators.features.harris import harris_corners
    from ._operators.features.harris import harris_response
    from ._operators.statistics.histogram import histogram
    from ._operators.features.hog import hog
    from ._operators.features.hog import hog_detect
    from ._operators.features.hog_multiscale import hog_detect_multiscale
    from ._operators.features.hough import hough_lines
    from ._operators.features.hough import hough_segments
    from ._operators.nn.im2col import im2col
    from ._operators.geometry.to_tensor import image_to_tensor
    from ._operators.color.in_range import in_range
    from ._operators.nn.norm import instance_norm
    from ._operators.statistics.integral import integral
    from ._operators.tensors.interpolate import interpolate
    from ._operators.statistics.joint_histogram import joint_histogram
    from ._operators.gradients.derivatives import laplacian
    from ._operators.pyramids.pyramids import laplacian_pyramid
    from ._operators.nn.norm import layer_norm
    from ._operators.elementwise.activations import leaky_relu
    from ._operators.elementwise.logic import less
    from ._operators.elementwise.logic import less_equal
    from ._operators.features.lbp import local_binary_pattern
    from ._operators.nn.norm import local_response_norm
    from ._operators.elementwise.math import log
    from ._operators.elementwise.logic import logical_and
    from ._operators.elementwise.logic import logical_not
    from ._operators.elementwise.logic import logical_or
    from ._operators.elementwise.logic import logical_xor
    from ._operators.elementwise.select import lookup
    from ._operators.nn.norm import lp_normalize
    from ._operators.gradients.polar import magnitude
    from ._operators.features.match_descriptors import match_descriptors
    from ._operators.features.match_template import match_template
    from ._operators.linalg.matmul import matmul
    from ._operators.nn.pool import max_pool
    from ._operators.elementwise.arithmetic import maximum
    from ._operators.statistics.mean_deviation import mean_deviation
    from ._operators.nn.norm import mean_variance_norm
    from ._operators.filters.rank import median_blur
    from ._operators.statistics.min_max import min_max
    from ._operators.elementwise.arithmetic import minimum
    from ._operators.regions.moments import moments
    from ._operators.filters.morphology import morphology
    from ._operators.elementwise.arithmetic import multiply
    from ._operators.elementwise.math import negative
    from ._operators.detection.nms_boxes import nms_boxes
    from ._operators.detection.nms import non_max_suppression
    from ._operators.tensors.nonzero import nonzero
    from ._operators.statistics.norm import norm
    from ._operators.statistics.normalize import normalize
    from ._operators.nn.norm import normalize_planar_yuv
    from ._operators.elementwise.logic import not_equal
    from ._operators.features.optical_flow import optical_flow
    from ._operators.features.orb import orb
    from ._operators.geometry.pad import pad
    from ._operators.tensors.pad import pad_tensor
    from ._operators.gradients.partial_derivative import partial_derivative
    from ._operators.gradients.polar import phase
    from ._operators.elementwise.math import power
    from ._operators.detection.prior_box import prior_box
    from ._operators.detection.prior_box import prior_box_clustered
    from ._operators.detection.detection_output import proposal
    from ._operators.detection.roi import ps_roi_pool
    from ._operators.pyramids.pyramid_down import pyramid_down
    from ._operators.pyramids.pyramid_up import pyramid_up
    from ._operators.quantization.quantize import quantize
    from ._operators.quantization.arithmetic import quantized_activation
    from ._operators.quantization.arithmetic import quantized_add
    from ._operators.quantization.pool import quantized_average_pool
    from ._operators.quantization.arithmetic import quantized_concatenate
    from ._operators.quantization.conv import quantized_conv
    from ._operators.quantization.gemm import quantized_gemm
    from ._operators.quantization.arithmetic import quantized_multiply
    from ._operators.tensors.random_numbers import random_numbers
    from ._operators.filters.rank import rank_filter
    from ._operators.elementwise.math import reciprocal
    from ._operators.pyramids.pyramids import reconstruct_pyramid
    from ._operators.nn.recurrent import recurrent
    from ._operators.tensors.reduce import reduce
    from ._operators.regions.components import region_statistics
    from ._operators.detection.yolo import region_yolo
    from ._operators.tensors.reinterpret import reinterpret
    from ._operators.elementwise.activations import relu
    from ._operators.elementwise.integer_parts import remainder
    from ._operators.geometry.remap import remap
    from ._operators.detection.yolo import reorg_yolo
    from ._operators.quantization.quantize import requantize
    from ._operators.tensors.reshape import reshape
    from ._operators.geometry.resize import resize
    from ._operators.elementwise.math import rint
    from ._operators.nn.rms_norm import rms_norm
    from ._operators.detection.roi import roi_align
    from ._operators.detection.roi import roi_pool
    from ._operators.geometry.flip_rotate import rotate
    from ._operators.tensors.scatter import scatter
    from ._operators.gradients.derivatives import scharr
    from ._operators.elementwise.select import select
    from ._operators.filters.linear import separable_filter
    from ._operators.features.shi_tomasi import shi_tomasi_corners
    from ._operators.features.shi_tomasi import shi_tomasi_response
    from ._operators.tensors.pad import shift
    from ._operators.elementwise.integer_parts import shift_bits
    from ._operators.elementwise.activations import sigmoid
    from ._operators.elementwise.math import sin
    from ._operators.gradients.derivatives import sobel
    from ._operators.nn.softmax import softmax
    from ._operators.elementwise.activations import softplus
    from ._operators.elementwise.math import sqrt
    from ._operators.tensors.reshape import strided_slice
    from ._operators.elementwise.arithmetic import subtract
    from ._operators.filters.rank import suppress_non_maxima
    from ._operators.elementwise.activations import swish
    from ._operators.elementwise.activations import tanh
    from ._operators.elementwise.select import threshold
    from ._operators.tensors.top_k import top_k
    from ._operators.color.transform import transform_channels
    from ._operators.tensors.transpose import transpose
    from ._operators.geometry.undistort import undistort_maps
    from ._operators.geometry.warp import warp_affine
    from ._operators.geometry.warp import warp_perspective

absdiff: _signatures.AbsdiffOperator
absolute: _signatures.AbsoluteOperator
accumulate: _signatures.AccumulateOperator
accumulate_squared: _signatures.AccumulateSquaredOperator
accumulate_weighted: _signatures.AccumulateWeightedOperator
adaptive_threshold: _signatures.AdaptiveThresholdOperator
add: _signatures.AddOperator
add_weighted: _signatures.AddWeightedOperator
argmax: _signatures.ArgmaxOperator
argmin: _signatures.ArgminOperator
attention: _signatures.AttentionOperator
auto_threshold: _signatures.AutoThresholdOperator
average_pool: _signatures.AveragePoolOperator
batch_norm: _signatures.BatchNormOperator
bilateral_filter: _signatures.BilateralFilterOperator
bitwise_and: _signatures.BitwiseAndOperator
bitwise_not: _signatures.BitwiseNotOperator
bitwise_or: _signatures.BitwiseOrOperator
bitwise_xor: _signatures.BitwiseXorOperator
block_quantized_gemm: _signatures.BlockQuantizedGemmOperator
box_blur: _signatures.BoxBlurOperator
box_nms_with_limit: _signatures.BoxNmsWithLimitOperator
broadcast_to: _signatures.BroadcastToOperator
canny: _signatures.CannyOperator
cast: _signatures.CastOperator
ceil: _signatures.CeilOperator
clahe: _signatures.ClaheOperator
clip: _signatures.ClipOperator
col2im: _signatures.Col2ImOperator
combine_channels: _signatures.CombineChannelsOperator
concatenate: _signatures.ConcatenateOperator
connected_components: _signatures.ConnectedComponentsOperator
conv: _signatures.ConvOperator
conv_transpose: _signatures.ConvTransposeOperator
convert_color: _signatures.ConvertColorOperator
convert_depth: _signatures.ConvertDepthOperator
copy: _signatures.CopyOperator
cos: _signatures.CosOperator
count_nonzero: _signatures.CountNonzeroOperator
ctc_greedy_decode: _signatures.CtcGreedyDecodeOperator
cumulative: _signatures.CumulativeOperator
dequantize: _signatures.DequantizeOperator
derivative: _signatures.DerivativeOperator
detection_output: _signatures.DetectionOutputOperator
dilate: _signatures.DilateOperator
distance_transform: _signatures.DistanceTransformOperator
divide: _signatures.DivideOperator
dropout: _signatures.DropoutOperator
dynamic_quantize: _signatures.DynamicQuantizeOperator
elementary: _signatures.ElementaryOperator
elu: _signatures.EluOperator
equal: _signatures.EqualOperator
equalize_histogram: _signatures.EqualizeHistogramOperator
erf: _signatures.ErfOperator
erode: _signatures.ErodeOperator
exp: _signatures.ExpOperator
extract_channel: _signatures.ExtractChannelOperator
fast_corners: _signatures.FastCornersOperator
fft: _signatures.FftOperator
fft2: _signatures.Fft2Operator
fill: _signatures.FillOperator
filter2d: _signatures.Filter2DOperator
find_contours: _signatures.FindContoursOperator
flip: _signatures.FlipOperator
flood_fill: _signatures.FloodFillOperator
floor: _signatures.FloorOperator
fully_connected: _signatures.FullyConnectedOperator
gather: _signatures.GatherOperator
gaussian_blur: _signatures.GaussianBlurOperator
gaussian_pyramid: _signatures.GaussianPyramidOperator
gelu: _signatures.GeluOperator
gemm: _signatures.GemmOperator
greater: _signatures.GreaterOperator
greater_equal: _signatures.GreaterEqualOperator
grid_sample: _signatures.GridSampleOperator
hard_sigmoid: _signatures.HardSigmoidOperator
hard_swish: _signatures.HardSwishOperator
harris_corners: _signatures.HarrisCornersOperator
harris_response: _signatures.HarrisResponseOperator
histogram: _signatures.HistogramOperator
hog: _signatures.HogOperator
hog_detect: _signatures.HogDetectOperator
hog_detect_multiscale: _signatures.HogDetectMultiscaleOperator
hough_lines: _signatures.HoughLinesOperator
hough_segments: _signatures.HoughSegmentsOperator
im2col: _signatures.Im2ColOperator
image_to_tensor: _signatures.ImageToTensorOperator
in_range: _signatures.InRangeOperator
instance_norm: _signatures.InstanceNormOperator
integral: _signatures.IntegralOperator
interpolate: _signatures.InterpolateOperator
joint_histogram: _signatures.JointHistogramOperator
laplacian: _signatures.LaplacianOperator
laplacian_pyramid: _signatures.LaplacianPyramidOperator
layer_norm: _signatures.LayerNormOperator
leaky_relu: _signatures.LeakyReluOperator
less: _signatures.LessOperator
less_equal: _signatures.LessEqualOperator
local_binary_pattern: _signatures.LocalBinaryPatternOperator
local_response_norm: _signatures.LocalResponseNormOperator
log: _signatures.LogOperator
logical_and: _signatures.LogicalAndOperator
logical_not: _signatures.LogicalNotOperator
logical_or: _signatures.LogicalOrOperator
logical_xor: _signatures.LogicalXorOperator
lookup: _signatures.LookupOperator
lp_normalize: _signatures.LpNormalizeOperator
magnitude: _signatures.MagnitudeOperator
match_descriptors: _signatures.MatchDescriptorsOperator
match_template: _signatures.MatchTemplateOperator
matmul: _signatures.MatmulOperator
max_pool: _signatures.MaxPoolOperator
maximum: _signatures.MaximumOperator
mean_deviation: _signatures.MeanDeviationOperator
mean_variance_norm: _signatures.MeanVarianceNormOperator
median_blur: _signatures.MedianBlurOperator
min_max: _signatures.MinMaxOperator
minimum: _signatures.MinimumOperator
moments: _signatures.MomentsOperator
morphology: _signatures.MorphologyOperator
multiply: _signatures.MultiplyOperator
negative: _signatures.NegativeOperator
nms_boxes: _signatures.NmsBoxesOperator
non_max_suppression: _signatures.NonMaxSuppressionOperator
nonzero: _signatures.NonzeroOperator
norm: _signatures.NormOperator
normalize: _signatures.NormalizeOperator
normalize_planar_yuv: _signatures.NormalizePlanarYuvOperator
not_equal: _signatures.NotEqualOperator
optical_flow: _signatures.OpticalFlowOperator
orb: _signatures.OrbOperator
pad: _signatures.PadOperator
pad_tensor: _signatures.PadTensorOperator
partial_derivative: _signatures.PartialDerivativeOperator
phase: _signatures.PhaseOperator
power: _signatures.PowerOperator
prior_box: _signatures.PriorBoxOperator
prior_box_clustered: _signatures.PriorBoxClusteredOperator
proposal: _signatures.ProposalOperator
ps_roi_pool: _signatures.PsRoiPoolOperator
pyramid_down: _signatures.PyramidDownOperator
pyramid_up: _signatures.PyramidUpOperator
quantize: _signatures.QuantizeOperator
quantized_activation: _signatures.QuantizedActivationOperator
quantized_add: _signatures.QuantizedAddOperator
quantized_average_pool: _signatures.QuantizedAveragePoolOperator
quantized_concatenate: _signatures.QuantizedConcatenateOperator
quantized_conv: _signatures.QuantizedConvOperator
quantized_gemm: _signatures.QuantizedGemmOperator
quantized_multiply: _signatures.QuantizedMultiplyOperator
random_numbers: _signatures.RandomNumbersOperator
rank_filter: _signatures.RankFilterOperator
reciprocal: _signatures.ReciprocalOperator
reconstruct_pyramid: _signatures.ReconstructPyramidOperator
recurrent: _signatures.RecurrentOperator
reduce: _signatures.ReduceOperator
region_statistics: _signatures.RegionStatisticsOperator
region_yolo: _signatures.RegionYoloOperator
reinterpret: _signatures.ReinterpretOperator
relu: _signatures.ReluOperator
remainder: _signatures.RemainderOperator
remap: _signatures.RemapOperator
reorg_yolo: _signatures.ReorgYoloOperator
requantize: _signatures.RequantizeOperator
reshape: _signatures.ReshapeOperator
resize: _signatures.ResizeOperator
rint: _signatures.RintOperator
rms_norm: _signatures.RmsNormOperator
roi_align: _signatures.RoiAlignOperator
roi_pool: _signatures.RoiPoolOperator
rotate: _signatures.RotateOperator
scatter: _signatures.ScatterOperator
scharr: _signatures.ScharrOperator
select: _signatures.SelectOperator
separable_filter: _signatures.SeparableFilterOperator
shi_tomasi_corners: _signatures.ShiTomasiCornersOperator
shi_tomasi_response: _signatures.ShiTomasiResponseOperator
shift: _signatures.ShiftOperator
shift_bits: _signatures.ShiftBitsOperator
sigmoid: _signatures.SigmoidOperator
sin: _signatures.SinOperator
sobel: _signatures.SobelOperator
softmax: _signatures.SoftmaxOperator
softplus: _signatures.SoftplusOperator
sqrt: _signatures.SqrtOperator
strided_slice: _signatures.StridedSliceOperator
subtract: _signatures.SubtractOperator
suppress_non_maxima: _signatures.SuppressNonMaximaOperator
swish: _signatures.SwishOperator
tanh: _signatures.TanhOperator
threshold: _signatures.ThresholdOperator
top_k: _signatures.TopKOperator
transform_channels: _signatures.TransformChannelsOperator
transpose: _signatures.TransposeOperator
undistort_maps: _signatures.UndistortMapsOperator
warp_affine: _signatures.WarpAffineOperator
warp_perspective: _signatures.WarpPerspectiveOperator
