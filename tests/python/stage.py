"""Usage: stage.py BUILD FOLDER

Lays the package out in FOLDER as a wheel does, around the binaries of a build with tests.
"""

import shutil
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2] / "bindings/python"
BINARIES = [
    "src/libse_runtime.so.1",
    "src/se",
    "bindings/python/libse_python.so",
    "bindings/python/libse_histogram.so",
    "bindings/python/kernels.fatbin",
    "examples/histogram/kernels.fatbin",
]


def stage(build, folder, *header):
    package, native = folder / "se_runtime", folder / ".se_runtime.mesonpy.libs"
    shutil.copytree(SOURCE / "se_runtime", package)
    declare = [sys.executable, SOURCE / "declare.py", package / "_declarations.py", *header]
    subprocess.run(declare, check=True)
    native.mkdir()
    present = {path.name: path for name in BINARIES if (path := build.resolve() / name).exists()}
    for name, path in present.items():
        (native / name).symlink_to(path)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    stage(Path(sys.argv[1]), Path(sys.argv[2]))
