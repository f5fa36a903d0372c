"""Makes the module `_core` of a file that lies with the package's other native ones."""

import importlib.util
import sys

from ._files import own_file

if "t" in sys.abiflags:
    raise ImportError("se_runtime needs CPython's stable ABI, which a free-threaded build lacks")

_spec = importlib.util.spec_from_file_location(f"{__package__}._core", own_file("_core.abi3.so"))
assert _spec is not None
sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
