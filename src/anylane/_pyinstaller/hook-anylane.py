"""anylane and its extensions are frozen as source, because that is what a bundle's kernels are named after."""

import sys
from importlib import metadata

from PyInstaller.utils import hooks

_LEFT_OUT = ("_pyinstaller", "_commands", "_emulation", "onnx", "__main__", "_accelerate.sessions")
_ON_DEMAND = tuple(f"anylane.{name}" for name in _LEFT_OUT)
_extensions = metadata.entry_points(group="anylane.operators")

hiddenimports = hooks.collect_submodules("anylane", lambda name: not name.startswith(_ON_DEMAND), on_error="ignore")
hiddenimports += [entry.module for entry in _extensions]
# These are the GPU kernels, the stub that lazy_loader reads, and a release wheel's CPU kernels for this system.
datas = hooks.collect_data_files("anylane", excludes=["precompiled/*.bundle"])
datas += hooks.collect_data_files("anylane", includes=[f"precompiled/{sys.platform}-*"])
for _name in {entry.dist.name for entry in _extensions if entry.dist}:
    datas += hooks.copy_metadata(_name)
module_collection_mode = dict.fromkeys(["anylane", *(entry.module.partition(".")[0] for entry in _extensions)], "py")
