"""Draws the headline cases as an SVG: each side's time as a multiple of ours."""

import math
from dataclasses import dataclass
from html import escape

from .catalog import COMPARISONS, SIDES, AtLeast, Comparison
from .results import Results
from .tables import time

WIDTH = 920
LEFT, RIGHT, TOP = 225, 895, 96
ROW = 42
INK, GREY, RULE = "#1f2328", "#6e7781", "#d8dee4"
# Okabe and Ito's colours, each with a shape of its own and a lane within the row.
PEERS = {
    "xla": ("#d55e00", "M-6 0a6 6 0 1 0 12 0a6 6 0 1 0-12 0", 0),
    "tbb": ("#0072b2", "M-5-5h10v10h-10z", -11),
    "pocl": ("#009e73", "M0-6l6 11h-12z", 11),
    "umf": ("#cc79a7", "M0-7l7 7-7 7-7-7z", 11),
}
FLOOR = "M-4-4l8 8m0-8l-8 8"
TARGET = "M0-13v26"


@dataclass(frozen=True)
class Axis:
    """Logarithmic, from one power of ten to another."""

    low: int
    high: int

    def x(self, ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(ratio) - self.low) / (self.high - self.low)


def _shown(case: Comparison, results: Results) -> dict[str, float]:
    """A direct call is so far off that it would squeeze the rest together."""
    return {side: ns for side, ns in results.times(case.key).items() if side != "floor_call"}


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def _mark(x: float, y: float, path: str, stroke: str, fill: str = "none", width: float = 2) -> str:
    return (
        f'<path transform="translate({x:.1f} {y:.1f})" d="{path}" '
        f'stroke="{stroke}" stroke-width="{width}" fill="{fill}"/>'
    )


def _legend() -> list[str]:
    keys = [(SIDES[side].title, path, color, color) for side, (color, path, _) in PEERS.items()]
    keys += [
        ("hollow: on the waiting thread", PEERS["tbb"][1], PEERS["tbb"][0], "white"),
        ("ring or memcpy", FLOOR, GREY, "none"),
        ("target for XLA/BFC", "M0-8v16", PEERS["xla"][0], "none"),
    ]
    parts, x = [], 28.0
    for words, path, stroke, fill in keys:
        parts += [_mark(x, 56, path, stroke, fill), _text(x + 13, 60.5, words)]
        x += 42 + 6.8 * len(words)
    return parts


def _grid(axis: Axis, bottom: float) -> list[str]:
    parts = []
    for power in range(axis.low, axis.high + 1):
        x, is_ours = axis.x(10**power), power == 0
        parts.append(_mark(x, TOP, f"M0 0v{bottom - TOP}", INK if is_ours else RULE, width=1))
        label = "ours" if is_ours else f"{10**power:,g}x"
        parts.append(_text(x, bottom + 18, label, 'text-anchor="middle"'))
    parts.append(_text(axis.x(1) - 8, TOP - 6, "← faster", f'text-anchor="end" fill="{GREY}"'))
    parts.append(_text(axis.x(1) + 8, TOP - 6, "slower than ours →", f'fill="{GREY}"'))
    return parts


def _row(case: Comparison, results: Results, axis: Axis, y: float) -> list[str]:
    times = _shown(case, results)
    ours = times.pop("ours")
    parts = [
        _mark(20, y + ROW / 2, f"M0 0H{RIGHT - 20}", RULE, width=1),
        _text(20, y + 4.5, case.key),
        _text(LEFT - 14, y + 4.5, time(ours), 'text-anchor="end" font-weight="bold"'),
    ]
    if isinstance(case.target, AtLeast):
        parts.append(_mark(axis.x(case.target.ratio), y, TARGET, PEERS["xla"][0]))
    for side, ns in times.items():
        x = axis.x(ns / ours)
        if side in PEERS:
            color, path, lane = PEERS[side]
            fill = "white" if results.ran_on_waiting_thread(case.key, side) else color
            parts.append(_mark(x, y + lane, path, color, fill))
        else:
            parts.append(_mark(x, y, FLOOR, GREY))
    return parts


def draw(results: Results) -> str:
    cases = [case for case in COMPARISONS if case.is_headline and "ours" in results.times(case.key)]
    rows = [_shown(case, results) for case in cases]
    ratios = [ns / times["ours"] for times in rows for ns in times.values()]
    ratios += [case.target.ratio for case in cases if isinstance(case.target, AtLeast)]
    axis = Axis(math.floor(math.log10(min(ratios))), math.ceil(math.log10(max(ratios))))
    bottom = TOP + ROW * len(cases)
    title = "Time per operation, as a multiple of ours"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 34}" '
        f'viewBox="0 0 {WIDTH} {bottom + 34}" font-family="sans-serif" font-size="13" '
        f'fill="{INK}" role="img"><title>{title}</title>',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(20, 30, title, 'font-size="17" font-weight="bold"'),
        _text(LEFT - 14, TOP - 6, "ours", f'text-anchor="end" fill="{GREY}"'),
        *_legend(),
        *_grid(axis, bottom),
    ]
    for index, case in enumerate(cases):
        parts += _row(case, results, axis, TOP + ROW * (index + 0.5))
    return "\n".join([*parts, "</svg>\n"])
