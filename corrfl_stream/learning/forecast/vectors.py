"""Operations on short vectors, with which one piece of code is fast both as plain Python and compiled.

Plain Python is fast only on whole arrays, and numba only in loops that make no arrays. So these four
operations have both forms, and numba is given the loop. Both add in the same order, which `@` would not, so a
site and a worker on Kafka agree to the last bit.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from corrfl_stream.arrays import Weights


def every(count: int) -> Iterable[Any]:
    """The indices up to `count`, for a loop whose turns do not depend on each other.

    Plain Python takes them all in one turn, so the loop's body must work on arrays as it does on numbers.
    """
    return (slice(count),)


def choose(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if condition else otherwise`, for the body of such a loop."""
    return np.where(condition, chosen, otherwise)


def dot(first: Weights, second: Weights) -> np.float32:
    """Unlike `sum`, `cumsum` adds from left to right."""
    return np.float32((first * second).cumsum()[-1])


def _dot_loop(first: Weights, second: Weights) -> np.float32:
    total = np.float32(0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


def add_rows(total: Weights, factors: Weights, rows: Weights) -> None:
    """total += factors.T @ rows, where `total` is zero. Any rows beyond the factors are ignored."""
    fours, products = len(factors) // 4 * 4, factors.T[..., None] * rows[: len(factors)]
    pairs = products[..., 0:fours:2, :] + products[..., 1:fours:2, :]
    terms = pairs[..., ::2, :] + pairs[..., 1::2, :], products[..., fours:, :]
    total += np.add.reduce(np.concatenate(terms, axis=-2), axis=-2)


def _add_rows_loop(total: Weights, factors: Weights, rows: Weights) -> None:
    """It takes four rows at a time. For rows this short, looping costs more than adding."""
    fours = len(factors) // 4 * 4
    for i in range(0, fours, 4):
        a, b, c, d = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for j in range(len(total)):
            total[j] += (a * rows[i, j] + b * rows[i + 1, j]) + (c * rows[i + 2, j] + d * rows[i + 3, j])
    for i in range(fours, len(factors)):
        a = factors[i]
        for j in range(len(total)):
            total[j] += a * rows[i, j]


LOOPS: dict[Callable[..., Any], Callable[..., Any]] = {
    every: lambda count: range(count),
    choose: lambda condition, chosen, otherwise: chosen if condition else otherwise,
    dot: _dot_loop,
    add_rows: _add_rows_loop,
}
"""What numba compiles in place of each operation."""
