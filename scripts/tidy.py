"""Usage: tidy.py BUILD JOBS SOURCE...

Runs clang-tidy on each source, several at a time, and prints whole reports.
Unlike run-clang-tidy it checks a source once however many targets compile it,
and also checks those that only a test compiles.
"""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FLAGS_OUTSIDE_THE_BUILD = {".c": ["-std=c99", "-Iinclude"], ".cc": ["-std=c++20", "-Iinclude"]}
NEED_THE_CUDA_TOOLKIT = {"cuda", "cublas", "gpu_check"}


def main(build: Path, jobs: int, sources: list[Path]) -> int:
    commands: dict[Path, dict[str, str]] = {}
    for command in json.loads((build / "compile_commands.json").read_text()):
        commands.setdefault(Path(command["directory"], command["file"]).resolve(), command)

    for source in list(sources):
        if source.parent.name in NEED_THE_CUDA_TOOLKIT and source.resolve() not in commands:
            print(f"clang-tidy: {source} is not checked: it needs the CUDA Toolkit")
            sources.remove(source)

    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(jobs) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))

        def is_clean(source: Path) -> bool:
            if source.resolve() in commands:
                flags = ["-p", database]
            else:
                flags = ["--", *FLAGS_OUTSIDE_THE_BUILD[source.suffix]]
            run = subprocess.run(
                ["clang-tidy", "--quiet", str(source), *flags],
                capture_output=True,
                text=True,
                errors="replace",
                check=False,
            )
            if run.returncode != 0:
                print(run.stdout or f"{source}: {run.stderr}", flush=True)
            return run.returncode == 0

        results = list(pool.map(is_clean, sources))
    print(f"clang-tidy: {results.count(True)} of {len(results)} sources are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), int(sys.argv[2]), [Path(name) for name in sys.argv[3:]]))
