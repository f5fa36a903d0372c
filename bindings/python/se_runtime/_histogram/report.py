"""The text that the job prints."""

from __future__ import annotations

import math

from .. import DeviceInfo
from .pipeline import Result

_COMMONEST = 5
_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


def format_bytes(size: float) -> str:
    unit = 0
    while size >= 1024 and unit + 1 < len(_UNITS):
        size /= 1024
        unit += 1
    return f"{size:.{1 if unit else 0}f} {_UNITS[unit]}"


def quote(text: str, mark: str = '"') -> str:
    """Escapes what a terminal would not show as text."""
    escaped = (
        "\\" + each if each in "\\'\"" else each if each.isprintable() else ascii(each)[1:-1]
        for each in text
    )
    return mark + "".join(escaped) + mark


def _format_time(nanoseconds: int) -> str:
    return f"{nanoseconds / 1e6:.3f} ms"


def _format_commonest(counts: list[int], most: int) -> list[str]:
    size = sum(counts)
    ranked = sorted((byte for byte, n in enumerate(counts) if n), key=lambda byte: -counts[byte])
    lines = ["commonest:" if ranked else "commonest:   none"]
    for byte in ranked[:most]:
        shown = quote(chr(byte), "'") if byte < 0x80 else f"'\\x{byte:02x}'"
        lines.append(
            f"  0x{byte:02x} {shown:6} {counts[byte]:14} {100 * counts[byte] / size:6.2f}%"
        )
    return lines


def format_report(device: DeviceInfo, name: str, result: Result, *, all_bytes: bool) -> str:
    counts, profile = result.counts, result.profile
    size, newlines = sum(counts), counts[ord("\n")]
    entropy = sum(count / size * math.log2(size / count) for count in counts if count)
    lines = [
        f"device:      {device.name} ({device.description})",
        f"input:       {name}",
        f"size:        {size} bytes ({format_bytes(size)})",
        f"lines:       {newlines}",
        f"entropy:     {entropy:.4f} bits per byte",
        *_format_commonest(counts, len(counts) if all_bytes else _COMMONEST),
        f"throughput:  {format_bytes(size / result.seconds)}/s ({result.seconds:.3f} s)",
        "profile:",
        f"  operations:      {profile.operations}",
        f"  queued to start: {_format_time(profile.start_ns - profile.queued_ns)}",
        f"  start to end:    {_format_time(profile.end_ns - profile.start_ns)}",
        f"  compute:         {_format_time(profile.compute_ns)}",
        f"  transfer:        {_format_time(profile.transfer_ns)}",
        f"  bytes moved:     {profile.bytes_moved}",
        f"  peak temporary:  {profile.peak_temporary_bytes} bytes",
    ]
    return "\n".join(lines) + "\n"
