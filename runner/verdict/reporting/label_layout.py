"""Position point labels so that they overlap no other label, point or line."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

CHARACTER_WIDTH, LINE_HEIGHT, GAP = 6.2, 16, 15
OVERLAP_PENALTY = 20  # a position with this penalty or more is illegible
SAMPLES_PER_SEGMENT = 60  # frontier segments are sampled for collision tests


class PlotPoint(NamedTuple):
    """A point in normalised plot coordinates, with the origin at the bottom left."""

    label: str
    x: float
    y: float
    low: float
    high: float
    on_frontier: bool


class LabelPosition(NamedTuple):
    on_left: bool
    y: float
    is_legible: bool  # false if the label leaves the plot, overlaps a point or label, or is nearer another point


class _Box(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float

    def intersects_box(self, box: _Box) -> bool:
        overlaps_horizontally = self.left < box.right and box.left < self.right
        return overlaps_horizontally and self.bottom < box.top and box.bottom < self.top


def place_labels(points: Sequence[PlotPoint], width: int, height: int, rules: Sequence[float]) -> list[LabelPosition]:
    """Return one position per point. `rules` has the y coordinates of horizontal lines to avoid."""
    centres = [(point.x * width, point.y * height) for point in points]
    obstacles = [_Box(x - 8, x + 8, y - 8, y + 8) for x, y in centres]
    whiskers = [_Box(bar.x * width - 1, bar.x * width + 1, bar.low * height, bar.high * height) for bar in points]
    frontier = _sample_polyline(sorted((point.x * width, point.y * height) for point in points if point.on_frontier))
    lines = [*frontier, *(_Box(0, width, y * height - 1, y * height + 1) for y in rules)]
    options = [(on_left, line_offset) for line_offset in (0, 1, -1, 2, -2) for on_left in (False, True)]
    positions = []
    for point in points:

        def compute_penalty(option: tuple[bool, int], point: PlotPoint = point) -> float:
            box = _get_label_box(point, width, height, *option)
            is_outside = box.left < 0 or box.right > width or box.bottom < 0 or box.top > height
            line_penalty = 1.5 * sum(map(box.intersects_box, whiskers)) + 5 * any(map(box.intersects_box, lines))
            anchor = (box.right if option[0] else box.left, (box.bottom + box.top) / 2)
            own_distance = math.dist(anchor, (point.x * width, point.y * height))
            is_ambiguous = any(math.dist(anchor, centre) < own_distance for centre in centres)
            overlap_count = 5 * is_outside + is_ambiguous + sum(map(box.intersects_box, obstacles))
            return OVERLAP_PENALTY * overlap_count + line_penalty + 1.5 * option[1] ** 2

        on_left, line_offset = min(options, key=compute_penalty)
        is_legible = compute_penalty((on_left, line_offset)) < OVERLAP_PENALTY
        obstacles.append(_get_label_box(point, width, height, on_left, line_offset))
        positions.append(LabelPosition(on_left, point.y + line_offset * LINE_HEIGHT / height, is_legible))
    return positions


def _sample_polyline(vertices: Sequence[tuple[float, float]]) -> list[_Box]:
    samples = [
        (x + (next_x - x) * step / SAMPLES_PER_SEGMENT, y + (next_y - y) * step / SAMPLES_PER_SEGMENT)
        for (x, y), (next_x, next_y) in pairwise(vertices)
        for step in range(SAMPLES_PER_SEGMENT)
    ]
    return [_Box(x - 1, x + 1, y - 1, y + 1) for x, y in samples]


def _get_label_box(point: PlotPoint, plot_width: int, height: int, on_left: bool, line_offset: int) -> _Box:
    width, centre_y = len(point.label) * CHARACTER_WIDTH, point.y * height + line_offset * LINE_HEIGHT
    left = point.x * plot_width + (-GAP - width if on_left else GAP)
    return _Box(left, left + width, centre_y - LINE_HEIGHT / 2 + 1, centre_y + LINE_HEIGHT / 2 - 1)
