"""Points from a name that anylane lacks to the one that was probably meant."""

import difflib
import re
from collections.abc import Collection

# OpenCV's and NumPy's names, in lower case and without underscores, where ours differs by more than spelling.
_OTHER_LIBRARIES = {
    "cvtcolor": "convert_color",
    "blur": "box_blur",
    "boxfilter": "box_blur",
    "sepfilter2d": "separable_filter",
    "pyrdown": "pyramid_down",
    "pyrup": "pyramid_up",
    "equalizehist": "equalize_histogram",
    "calchist": "histogram",
    "copymakeborder": "pad",
    "lut": "lookup",
    "minmaxloc": "min_max",
    "meanstddev": "mean_deviation",
    "cornerharris": "harris_response",
    "fast": "fast_corners",
    "calcopticalflowpyrlk": "optical_flow",
    "initundistortrectifymap": "undistort_maps",
    "morphologyex": "morphology",
    "transform": "transform_channels",
    "blobfromimage": "image_to_tensor",
    "createclahe": "clahe",
    "merge": "combine_channels",
    "split": "extract_channel",
    "convertto": "convert_depth",
    "matmul": "gemm",
    "where": "select",
    "abs": "absolute",
}


def _simplify(name: str) -> str:
    return re.sub(r"[\W_]", "", name[:100].lower()).replace("colour", "color")


def did_you_mean(name: str, known: Collection[str]) -> str:
    """Returns a question such as "did you mean 'canny'?", or an empty string if no known name is close."""
    spellings = {_simplify(each): each for each in known}
    spellings = {theirs: ours for theirs, ours in _OTHER_LIBRARIES.items() if ours in known} | spellings
    closest = difflib.get_close_matches(_simplify(name), spellings, n=1, cutoff=0.8)
    return f"did you mean {spellings[closest[0]]!r}?" if closest else ""
