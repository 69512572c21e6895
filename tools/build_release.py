"""Builds the release wheel, which holds every built-in kernel for each variant on Linux and Windows.

    python tools/build_release.py                                    # all of it, into dist/
    python tools/build_release.py --system linux --variant avx2      # a part

The wheel is still py3-none-any. Kernels are compiled on every core, and kept in the cache for the next build.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "src"))  # Kernels are named after their source, so they must come from this checkout.

from anylane.cpu_variants.variants import VARIANTS  # noqa: E402

from anylane._commands import precompile, subjects  # noqa: E402
from anylane._hardware import cores  # noqa: E402
from anylane._runtimes.cpu import dry_run, syntax  # noqa: E402
from anylane._storage import bundles, shipped  # noqa: E402

_PROJECT = ("pyproject.toml", "README.md", "LICENSE", ".gitignore", "src", "kernels", "cpu_variants")


def _copy_project(folder: Path) -> None:
    for name in _PROJECT:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)


def _write_bundle(folder: Path, entries: Mapping[str, bytes], system: str, variant: str) -> None:
    """Writes one variant's kernels, with the scheduler, so that a process opens only one file."""
    scheduler = [each.bundle_entry(each.cache_key(system).key, system) for each in dry_run.scheduler_kernels([variant])]
    own = {name: code for name, code in entries.items() if name.startswith(f"{system}/{variant}/") or name in scheduler}
    with open(folder / shipped.file_name(system, variant), "wb") as file:
        bundles.write(file, own, sources={})
        print(f"{Path(file.name).name}: {len(own)} kernels, {file.tell() / 1e6:.1f} MB")


def build(options: argparse.Namespace) -> Path:
    systems = [precompile.SYSTEMS[name] for name in dict.fromkeys(options.system or precompile.SYSTEMS)]
    variants = list(dict.fromkeys(options.variant or VARIANTS))
    with tempfile.TemporaryDirectory() as temporary:
        project = Path(temporary)
        _copy_project(project)
        requests = dry_run.find_kernels(subjects.lowerings_of(options.subjects, [], options.exact), variants)
        entries, _ = precompile.compile_all([*requests, *dry_run.scheduler_kernels(variants)], systems, options.jobs)
        (folder := project / "src" / "anylane" / Path(shipped.FOLDER).name).mkdir()
        (folder / shipped.SYNTAX_FILE).write_text(json.dumps(syntax.remembered, sort_keys=True))
        for system in systems:
            for variant in variants:
                _write_bundle(folder, entries, system, variant)
        command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel"]
        subprocess.run(command, cwd=project, check=True, stdout=subprocess.DEVNULL)
        (wheel,) = (project / "dist").glob("*.whl")
        options.output.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(wheel, options.output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("subjects", nargs="*", default=["all"], metavar="WHAT", help="as for anylane precompile")
    parser.add_argument("--exact", action="store_true", help="as for anylane precompile")
    parser.add_argument("--system", action="append", choices=precompile.SYSTEMS, help="may be repeated (default: all)")
    parser.add_argument("--variant", action="append", choices=VARIANTS, help="may be repeated (default: all)")
    parser.add_argument("--jobs", type=int, default=cores.available(), help="processes (default: one for each core)")
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist", metavar="FOLDER", help="default: dist")
    options = parser.parse_args()
    started = time.monotonic()
    wheel = build(options)
    print(f"Wrote {wheel}: {wheel.stat().st_size / 1e6:.1f} MB, in {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    main()
