"""A network as plain weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from cfmatch._types import Floats

_ROWS_AT_ONCE = 16_384


def _silu(values: Floats) -> Floats:
    return 0.5 * values * (1 + np.tanh(0.5 * values))


@dataclass(frozen=True, eq=False)
class Network:
    """SiLU layers beside a linear skip. It holds tensors while training, and arrays after."""

    matrices: tuple[Any, ...]
    biases: tuple[Any, ...]
    skip: Any
    activation: Callable[[Any], Any] = _silu

    @classmethod
    def initial(cls, sizes: Sequence[int], rng: np.random.Generator) -> "Network":
        """Random weights for these widths, from the inputs to the outputs."""
        matrices = [rng.normal(0, rows**-0.5, (rows, width)) for rows, width in pairwise(sizes)]
        biases = [np.zeros(width) for width in sizes[1:]]
        return cls(tuple(matrices), tuple(biases), np.zeros((sizes[0], sizes[-1])))

    @property
    def parameters(self) -> tuple[Any, ...]:
        return (*self.matrices, *self.biases, self.skip)

    def convert(
        self, change: Callable[[Any], Any], activation: Callable[[Any], Any] = _silu
    ) -> "Network":
        matrices, biases = tuple(map(change, self.matrices)), tuple(map(change, self.biases))
        return Network(matrices, biases, change(self.skip), activation)

    def then(self, matrix: Floats, offset: Floats) -> "Network":
        """The network whose output is `self(x) @ matrix + offset`."""
        matrices = (*self.matrices[:-1], self.matrices[-1] @ matrix)
        biases = (*self.biases[:-1], self.biases[-1] @ matrix + offset)
        return Network(matrices, biases, self.skip @ matrix)

    def __call__(self, x: Any) -> Any:
        values = x @ self.matrices[0] + self.biases[0]
        for matrix, bias in zip(self.matrices[1:], self.biases[1:], strict=True):
            values = self.activation(values) @ matrix + bias
        return values + x @ self.skip

    def encode(self, x: Floats) -> Floats:
        """The outputs for any number of rows, in bounded memory."""
        return np.vstack([self(rows) for rows in np.array_split(x, len(x) // _ROWS_AT_ONCE + 1)])
