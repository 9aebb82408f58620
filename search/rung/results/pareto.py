"""The Pareto front of several objectives."""

from collections.abc import Sequence
from operator import le


def pareto_front(points: Sequence[tuple[float, ...]]) -> list[int]:
    """The indices, in order, of the points that no other dominates. Lower is better."""
    front: list[tuple[float, ...]] = []
    for point in sorted(set(points)):  # only an earlier point can dominate a later one
        rivals = front[-1:] if len(point) <= 2 else reversed(front)
        if not any(all(map(le, rival, point)) for rival in rivals):
            front.append(point)
    members = set(front)
    return [index for index, point in enumerate(points) if point in members]
