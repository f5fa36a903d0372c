"""Loads the example's kernels, in a format of the device."""

from __future__ import annotations

from dataclasses import dataclass

from .. import Executor, Kernel, UnimplementedError
from .._files import own_file
from .._native import load, string


@dataclass(frozen=True)
class Kernels:
    # (bytes, size, partial): workgroup g counts the g-th bytes_per_group bytes into row g.
    count: Kernel
    # (partial, rows, counts): one workgroup sums the rows.
    sum: Kernel
    group_items: int
    bins: int
    bytes_per_group: int


def load_kernels(executor: Executor) -> Kernels:
    path, fatbin = own_file("libse_histogram.so"), own_file("kernels.fatbin")
    example = load(path)
    bins, bytes_per_group = example.se_histogram_bins(), example.se_histogram_bytes_per_group()
    opencl = f"#define BINS {bins}u\n#define BYTES_PER_GROUP {bytes_per_group}u\n"
    opencl += string(example.se_histogram_opencl_source())

    # Each with the group size that suits it best; it works with less.
    variants: dict[str, tuple[object, int]] = {"host-path": (path, 1), "opencl-c": (opencl, bins)}
    if fatbin.exists():
        variants["fatbin"] = fatbin, bins

    device = executor.device
    for format, (data, items) in variants.items():
        if format in device.module_formats:
            module = executor.load_module(format, data)
            count, total = module.kernel("count"), module.kernel("sum")
            items = min(items, *(each.info.max_group_items or items for each in (count, total)))
            return Kernels(count, total, items, bins, bytes_per_group)
    raise UnimplementedError(
        f"device {device.name} cannot run this program's kernels: they are in the formats "
        f"{','.join(variants)}, and it takes {','.join(device.module_formats) or 'none'}; "
        "try SE_DEVICE=host:0"
    )
