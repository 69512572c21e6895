"""magika, on files from Python's own library."""

import sysconfig
from pathlib import Path

from _harness import measure
from magika import Magika

magika = Magika()
first, *paths = sorted(path for path in Path(sysconfig.get_path("stdlib")).glob("[a-i]*/*.*") if path.is_file())[:301]
measure(lambda path: str(magika.identify_path(path).output.label), first, paths)
