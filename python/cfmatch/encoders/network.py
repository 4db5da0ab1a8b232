"""A network as plain weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from cfmatch._types import Floats

_ROWS_AT_ONCE = 16_384


# Each bears the name of its twin in torch.nn.functional, which stands in while training.
def silu(values: Floats) -> Floats:
    return 0.5 * values * (1 + np.tanh(0.5 * values))


def relu(values: Floats) -> Floats:
    return np.maximum(values, 0)


@dataclass(frozen=True, eq=False)
class Network:
    """Layers, beside a linear skip or none. It holds tensors while training, and arrays after."""

    matrices: tuple[Any, ...]
    biases: tuple[Any, ...]
    skip: Any = None
    activation: Callable[[Any], Any] = silu

    @classmethod
    def initial(cls, sizes: Sequence[int], rng: np.random.Generator) -> "Network":
        """Random SiLU layers of these widths, from the inputs to the outputs, and a zero skip."""
        matrices = [rng.normal(0, rows**-0.5, (rows, width)) for rows, width in pairwise(sizes)]
        biases = [np.zeros(width) for width in sizes[1:]]
        return cls(tuple(matrices), tuple(biases), np.zeros((sizes[0], sizes[-1])))

    @classmethod
    def plain(cls, sizes: Sequence[int], rng: np.random.Generator) -> "Network":
        """Random ReLU layers without a skip, drawn as torch draws a linear layer."""
        shapes = list(pairwise(sizes))
        matrices = [rng.uniform(-1, 1, (rows, width)) / rows**0.5 for rows, width in shapes]
        biases = [rng.uniform(-1, 1, width) / rows**0.5 for rows, width in shapes]
        return cls(tuple(matrices), tuple(biases), activation=relu)

    @classmethod
    def linear(cls, matrix: Floats, offset: Floats | None = None) -> "Network":
        """The projection `x @ matrix + offset`."""
        return cls((matrix,), (np.zeros(matrix.shape[1]) if offset is None else offset,))

    @property
    def input_weights(self) -> tuple[Any, ...]:
        """The matrices with a row per input column."""
        return (self.matrices[0],) if self.skip is None else (self.matrices[0], self.skip)

    @property
    def parameters(self) -> tuple[Any, ...]:
        return (*self.matrices, *self.biases, *self.input_weights[1:])

    def convert(self, change: Callable[[Any], Any], activation: Callable[[Any], Any]) -> "Network":
        matrices, biases = tuple(map(change, self.matrices)), tuple(map(change, self.biases))
        skip = None if self.skip is None else change(self.skip)
        return Network(matrices, biases, skip, activation)

    def then(self, matrix: Floats, offset: Floats) -> "Network":
        """The network whose output is `self(x) @ matrix + offset`."""
        matrices = (*self.matrices[:-1], self.matrices[-1] @ matrix)
        biases = (*self.biases[:-1], self.biases[-1] @ matrix + offset)
        skip = None if self.skip is None else self.skip @ matrix
        return Network(matrices, biases, skip, self.activation)

    def __call__(self, x: Any) -> Any:
        values = x @ self.matrices[0] + self.biases[0]
        for matrix, bias in zip(self.matrices[1:], self.biases[1:], strict=True):
            values = self.activation(values) @ matrix + bias
        return values if self.skip is None else values + x @ self.skip

    def encode(self, x: Floats) -> Floats:
        """The outputs for any number of rows, in bounded memory."""
        return np.vstack([self(rows) for rows in np.array_split(x, len(x) // _ROWS_AT_ONCE + 1)])
