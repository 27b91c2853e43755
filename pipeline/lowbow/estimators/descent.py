"""L-BFGS for a linear model of curves, which has far more features than training rows.

The best weights are a sum w = X' a of the rows, so the search holds only the *amounts* a, and the *dots* X X' a of w
with the rows. Those give every length and every margin. A step thus needs one product with X X', however closely it
searches its line, and several models share that product.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from itertools import islice
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.gram import LANES, Gram

Floats = NDArray[np.float64]

Vector = Floats
"""Two rows, the amounts and the dots. Each ends in the intercept."""

Cost = Callable[[Vector], tuple[float, Floats]]
"""Its value, and the first row of its gradient."""

Descent = Generator[Floats, Vector, Floats]
"""It yields the first row of a vector and is sent both. It returns the first row of the best."""

TOLERANCE = 1e-4
"""Half of the squared gradient, over the cost. With a penalty of |w|^2 / 2, no greater share is left to gain by w."""

LEVEL = 0.2
"""What is left of the cost's fall along a line when its search ends. The usual 0.9 takes 70% more steps."""

MOST_STEPS, MOST_TRIALS = 300, 40

HISTORY, HISTORY_ROWS = 20, 400_000
"""The steps that a descent remembers. It keeps fewer, down to three, if they would have more rows than that."""


def minimize(gram: Gram, descents: Iterable[Descent]) -> list[Floats]:
    """What each returns. As one ends, the next takes its lane."""
    waiting, found = enumerate(descents), {}
    asking: list[tuple[int, Descent, Floats]] = []
    while lanes := asking + [(number, x, next(x)) for number, x in islice(waiting, LANES - len(asking))]:
        asking = []
        for (number, descent, row), dots in zip(lanes, gram.times([row[:-1] for *_, row in lanes]), strict=True):
            try:
                asking.append((number, descent, descent.send(np.stack([row, np.append(dots, row[-1])]))))
            except StopIteration as end:
                found[number] = end.value
    return [found[number] for number in sorted(found)]


def descend(cost: Cost, start: Floats) -> Descent:
    point = yield start
    value, slope = cost(point)
    gradient = yield slope
    history: deque[tuple[Vector, Vector, float]] = deque(maxlen=max(3, min(HISTORY, HISTORY_ROWS // len(start))))
    for _ in range(MOST_STEPS):
        if dot(*gradient) / 2 <= TOLERANCE * value:
            break
        direction = _direction(gradient, history)
        length, value, slope = _search_line(cost, point, direction, value, dot(gradient[0], direction[1]))
        if not length:  # all that is left to gain is lost in rounding
            break
        step, before = length * direction, gradient
        point += step
        gradient = yield slope
        change = gradient - before
        if (curvature := dot(step[0], change[1])) > 0 and dot(*change) > 0:
            history.append((step, change, curvature))
    return np.array(point[0])


def dot(a: Floats, b: Floats) -> float:
    """Without BLAS, whose rounding depends on its threads."""
    return float(np.einsum("i,i", a, b))


def _direction(gradient: Vector, history: deque[tuple[Vector, Vector, float]]) -> Vector:
    if not history:
        return -gradient / sqrt(dot(*gradient))
    direction, shares = -gradient, []
    for step, change, curvature in reversed(history):
        shares.append(dot(step[0], direction[1]) / curvature)
        direction -= shares[-1] * change
    direction *= history[-1][2] / dot(*history[-1][1])
    for step, change, curvature in history:
        direction += (shares.pop() - dot(change[0], direction[1]) / curvature) * step
    return direction


def _search_line(
    cost: Cost, point: Vector, direction: Vector, value: float, fall: float
) -> tuple[float, float, Floats]:
    """A length of step at which the cost is nearly level, and the cost there. Zero if none lowers it.

    `fall` is its derivative along the direction.
    """
    best, length = (0.0, value, point[0]), 1.0
    short, long = (0.0, fall), None  # lengths on both sides of the lowest, and their derivatives
    for _ in range(MOST_TRIALS * (fall < 0)):
        there, slope = cost(point + length * direction)
        derivative, lower = dot(slope, direction[1]), there < best[1]
        if lower:
            best = length, there, slope
            if abs(derivative) <= -LEVEL * fall:
                break
        if lower and derivative < 0:
            short = length, derivative
        else:
            long = length, derivative
        if long:
            share = short[1] / (short[1] - long[1]) if long[1] > 0 else 0.5
            length = short[0] + (long[0] - short[0]) * min(max(share, 0.1), 0.95)
        else:
            length *= min(fall / (fall - derivative), 10) if derivative > fall else 10
    return best
