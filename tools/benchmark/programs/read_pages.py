"""RapidOCR with its default settings, on pages of different sizes."""

import sys
from pathlib import Path

from _harness import measure
from rapidocr import RapidOCR

folder, threads = Path(sys.argv[1]), int(sys.argv[2])
engine = RapidOCR(params={"EngineConfig.onnxruntime.intra_op_num_threads": threads, "Global.log_level": "error"})
first, *pages = sorted(folder.glob("page*.png"))
measure(lambda path: engine(path).txts, first, pages)
