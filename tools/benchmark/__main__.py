"""Benchmarks anylane. Run it as `python tools/benchmark`, with nothing else running."""

import argparse
import ctypes
import importlib
import json
import os
from typing import Any

SUITES = {
    "peers": "peers.against_peers",
    "scaling": "peers.scaling",
    "overheads": "overheads.overheads",
    "gpu-images": "gpu.images",
    "gpu-operators": "gpu_operators.operators",
    "gpu-networks": "gpu_networks.float32",
    "gpu-half": "gpu_networks.low_precision",
    "gpu-launches": "gpu.launches",
    "hard-masks": "regions.hard_masks",
    "fusion": "graphs.fusion",
    "pipelines": "pipelines.pipelines",
    "chains": "graphs.chains",
    "models": "models.models",
    "sequences": "sequences.sequences",
    "tokens": "sequences.tokens",
    "int8-models": "low_precision.int8_models",
    "applications": "applications.applications",
    "adapter-overhead": "applications.adapter_overhead",
    "readiness": "models.readiness",
    "kernels": "user_kernels.on_cpu",
    "gpu-kernels": "user_kernels.on_gpu",
    "changing-calls": "changing.calls",
    "changing-models": "changing.models",
    "changing-memory": "changing.memory",
}

# The peers read these as they load.
_ABOVE_AVX2 = "AVX512-SKX,AVX512-CLX,AVX512-ICL"
_HOLDS = ("OPENCV_CPU_DISABLE", "OPENCV_IPP", "OPENBLAS_CORETYPE", "ONEDNN_MAX_CPU_ISA")
_HELD = {
    "sse4": (f"AVX,FP16,AVX2,AVX_VNNI,{_ABOVE_AVX2}", "sse42", "Nehalem", "SSE41"),
    "avx2": (_ABOVE_AVX2, "avx2", "Haswell", "AVX2"),
}
_SMALL_SIGNAL_STACK = ctypes.create_string_buffer(8192)


def _rule_out_amx() -> None:
    """Holds both sides to VNNI. Linux grants AMX to no process with a signal stack too small for its registers."""
    from anylane._hardware.optional_features import is_usable

    stack = (ctypes.c_size_t * 3)(ctypes.addressof(_SMALL_SIGNAL_STACK), 0, len(_SMALL_SIGNAL_STACK))
    if ctypes.CDLL(None).sigaltstack(stack, None) or is_usable("amx-int8"):
        raise SystemExit("AMX cannot be ruled out on this system")


def _machine() -> dict[str, Any]:
    import cv2
    import onnxruntime
    import threadpoolctl

    import anylane as al
    from anylane._hardware.cpu import this_cpu
    from anylane._hardware.optional_features import is_usable

    blas = next(
        info for info in threadpoolctl.threadpool_info() if info["user_api"] == "blas" and "numpy" in info["filepath"]
    )
    return {
        "cpu": f"{this_cpu().cpuinfo.name} ({this_cpu().llvm.name})",
        "amx": is_usable("amx-int8"),
        "anylane": al.__version__,
        "opencv": f"{cv2.__version__} ({cv2.getCPUFeaturesLine()})",  # "?" marks a feature that is switched off
        "onnxruntime": onnxruntime.__version__,
        "blas": f"{blas['internal_api']} {blas['version']} ({blas.get('architecture')})",
    }


def _line(cells: list[Any]) -> str:
    texts = ["" if cell is None else f"{cell:.2f}" if isinstance(cell, float) else cell for cell in cells]
    return f"| {texts[0]:<52} | " + " | ".join(f"{text:>9}" for text in texts[1:]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python tools/benchmark", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; peers by default")
    parser.add_argument("--targets", type=lambda text: text.split(","), help="by default, every CPU variant here")
    parser.add_argument("--threads", type=int, default=1, help="for both sides")
    parser.add_argument("--filter", default="", metavar="REGEX", help="only the rows that match")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--hold-peers", choices=_HELD, help="hold OpenCV, OpenBLAS and OpenVINO to these instructions")
    parser.add_argument("--no-amx", action="store_true", help="have Linux refuse AMX to both sides")
    parser.add_argument("--models", metavar="FOLDER", help="what tools/export_models.py or its like wrote")
    parser.add_argument("--release", metavar="FOLDER", help="where pip's --target put a release wheel, for cold starts")
    parser.add_argument("--json", metavar="FILE", help="also write the results here")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")
    os.environ.pop("OPENBLAS_CORETYPE", None)  # which could hold that peer below its best
    os.environ.update(zip(_HOLDS, _HELD.get(options.hold_peers, ())))
    if options.no_amx:
        _rule_out_amx()

    from anylane._hardware.cpu import this_cpu

    options.targets = options.targets or this_cpu().usable()
    report = {"machine": _machine(), "options": vars(options)}
    print(*(f"{key}: {value}" for key, value in report["machine"].items()), sep="\n")
    for suite in options.suites or ["peers"]:
        module, function = SUITES[suite].split(".")
        rows: Any = report.setdefault(suite, [])
        for row in getattr(importlib.import_module(module), function)(options):
            if not rows:
                print(f"\n{_line([suite, *list(row)[1:]])}\n{_line(['---'] + ['---:'] * (len(row) - 1))}")
            print(_line(list(row.values())), flush=True)
            rows.append(row)
            if options.json:  # at once, so that a run that is cut short loses nothing
                with open(options.json, "w", encoding="utf-8") as file:
                    json.dump(report, file, indent=1, ensure_ascii=False)


main()
