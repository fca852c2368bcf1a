"""SGAD's layers in NumPy. Each returns its output and a function that takes the gradient back.

The network is so small that autograd's bookkeeping would take most of an update's time. Arrays are
(feature, window), which gives every operation a long innermost loop.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from scipy.linalg import lapack

from aadkit.core.attention import Array
from aadkit.store.arrays import Arrays
from aadkit.trackers.sgad_definition import HEADS

Back = Callable[[Array], Array]
_EPSILON = 1e-5  # of the norm
_BLOCK = 30  # windows in one product of the attention; with more, its matrix is mostly zeros


@dataclass(frozen=True)
class Layers:
    """Those with ``weights``, by name. Going back, they write into the arrays of ``gradients``."""

    weights: Arrays
    gradients: Arrays

    def linear(self, name: str, x: Array, needed: bool = True) -> tuple[Array, Back]:
        """Weight × ``x`` + bias. Unless it is ``needed``, the input's gradient is left empty."""
        weight, bias = self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")
        y = weight @ x
        if bias is not None:
            y += bias[:, None]

        def back(push: Array) -> Array:
            np.matmul(push, x.T, out=self.gradients[f"{name}.weight"])
            if bias is not None:
                np.einsum("fn->f", push, out=self.gradients[f"{name}.bias"])
            return weight.T @ push if needed else x[:0]

        return y, back

    def norm(self, name: str, x: Array) -> tuple[Array, Back]:
        """A layer norm over the features."""
        weight, mean = self.weights[f"{name}.weight"], np.full(len(x), 1 / len(x), x.dtype)
        unit = x - mean @ x
        scale = 1 / np.sqrt(mean @ np.square(unit) + _EPSILON)
        unit *= scale

        def back(push: Array) -> Array:
            along, shares = push * unit, weight * mean
            np.einsum("fn->f", along, out=self.gradients[f"{name}.weight"])
            np.einsum("fn->f", push, out=self.gradients[f"{name}.bias"])
            found: Array = weight[:, None] * push
            found -= shares @ push
            found -= unit * (shares @ along)
            found *= scale
            return found

        return weight[:, None] * unit + self.weights[f"{name}.bias"][:, None], back


def gelu(x: Array) -> tuple[Array, Back]:
    """By torch, whose error function uses vector instructions."""
    given = torch.from_numpy(x)

    def back(push: Array) -> Array:
        found: Array = torch.ops.aten.gelu_backward(torch.from_numpy(push), given).numpy()
        return found

    return torch.nn.functional.gelu(given).numpy(), back


def attention(
    query: Array, known: Array, places: Array, absent: int
) -> tuple[Array, Callable[[Array], tuple[Array, Array, Array]]]:
    """Each window's ``query`` attends to itself and the context − 1 windows before it.

    ``known`` is (2 × feature, context − 1 + window), keys above values, and its first ``absent``
    columns lie before the trial. ``places`` (2 × feature, context) are added to what is read, the
    oldest first. Gradients come back for ``query``, the windows' own ``known``, and ``places``.
    """
    count, context = query.shape[1], places.shape[1]
    band, scale = _Band.over(count, context), (len(query) // HEADS) ** -0.5
    asked, (keys, values) = band.heads(scale * query)[0], band.heads(known, parts=2)
    key_places, value_places = places.reshape(2, HEADS, -1, context)
    weights = band.matched(keys, asked)
    weights += key_places.swapaxes(1, 2) @ asked
    for place in range(absent):
        weights[:, place, : absent - place] = -np.inf
    weights -= weights.max(1, keepdims=True)
    np.exp(weights, out=weights)
    weights /= weights.sum(1, keepdims=True)
    reading = band.matrices(weights)
    read = band.mixed(values, reading)
    read += value_places @ weights

    def back(push: Array) -> tuple[Array, Array, Array]:
        push = band.heads(push)[0]
        to_match = band.matched(values, push)
        to_match += value_places.swapaxes(1, 2) @ push
        to_match -= np.einsum("hkn,hkn->hn", to_match, weights)[:, None]
        to_match *= weights
        matching = band.matrices(to_match)
        to_query = band.mixed(keys, matching)
        to_query += key_places @ to_match
        to_known = band.returned([(asked, matching), (push, reading)])
        to_places = np.concatenate([asked @ to_match.swapaxes(1, 2), push @ weights.swapaxes(1, 2)])
        return scale * band.joined(to_query), band.joined(to_known), to_places.reshape(-1, context)

    return band.joined(read), back


@dataclass(frozen=True)
class _Band:
    """Sums over each window's context, as matrix products for ``blocks`` of ``size`` windows.

    Series are (head, feature, window), and those that are ``known`` start context − 1 windows
    earlier. A block's matrix is (known window, window), and holds the contexts along a band.
    """

    count: int
    context: int
    blocks: int
    size: int

    @classmethod
    def over(cls, count: int, context: int) -> "_Band":
        # No block is shorter than the context, so a window's readers lie in two at most.
        blocks = max(1, count // max(_BLOCK, context))
        return cls(count, context, blocks, math.ceil(count / blocks))

    def heads(self, series: Array, parts: int = 1) -> Array:
        """(part, head, feature, window) of (row, window), with zeros to fill the last block."""
        if spare := self.blocks * self.size - self.count:
            series = np.concatenate([series, np.zeros((len(series), spare), series.dtype)], 1)
        return series.reshape(parts, HEADS, -1, series.shape[1])

    def joined(self, series: Array) -> Array:
        """The other way."""
        return series.reshape(-1, series.shape[-1])[:, : self.count]

    def matched(self, known: Array, x: Array) -> Array:
        """(head, place, window): the product of each window with each in its context."""
        products = self._cut(known).swapaxes(2, 3) @ self._cut(x)
        return self._diagonals(products).copy().reshape(HEADS, self.context, -1)

    def matrices(self, shares: Array) -> Array:
        """The blocks' matrices, from (head, place, window)."""
        found = np.zeros(
            (HEADS, self.blocks, self.size + self.context - 1, self.size), shares.dtype
        )
        self._diagonals(found)[...] = shares.reshape(HEADS, self.context, self.blocks, -1)
        return found

    def mixed(self, known: Array, matrices: Array) -> Array:
        """Each window's weighted sum of its context."""
        found = np.empty((*known.shape[:2], self.blocks * self.size), known.dtype)
        np.matmul(self._cut(known), matrices, out=self._cut(found))
        return found

    def returned(self, pairs: Sequence[tuple[Array, Array]]) -> Array:
        """For each series and its matrices, each window's weighted sum of those that read it."""
        earlier, like = self.context - 1, pairs[0][0]
        found = np.empty((len(pairs), *like.shape), like.dtype)
        for (x, matrices), out in zip(pairs, map(self._cut, found), strict=True):
            readers, shares = self._cut(x), matrices.swapaxes(2, 3)
            np.matmul(readers, shares[..., earlier:], out=out)
            # A block's last windows are read by the next block too.
            shared = min(earlier, self.size)
            onward = readers[:, 1:] @ shares[:, 1:, :, earlier - shared : earlier]
            out[:, :-1, :, self.size - shared :] += onward
        return found

    def _cut(self, series: Array) -> Array:
        """A view of (head, block, feature, window). Blocks of what is known overlap."""
        heads, features, windows = series.shape
        by_head, by_feature, step = series.strides
        shape = (heads, self.blocks, features, windows - (self.blocks - 1) * self.size)
        return as_strided(series, shape, (by_head, self.size * step, by_feature, step))

    def _diagonals(self, matrices: Array) -> Array:
        """A view of their band, (head, place, block, window)."""
        by_head, by_block, down, across = matrices.strides
        shape = (HEADS, self.context, self.blocks, self.size)
        return as_strided(matrices, shape, (by_head, down, by_block, down + across))


def gated_average(gate: Array, values: Array, start: Array) -> tuple[Array, Back]:
    """M[t] = gate[t] × M[t − 1] + (1 − gate[t]) × values[t], for (talker, window) values and a
    (talker,) M[−1]. The gradient comes back for the gate.

    The recursion is a system of equations with two diagonals, which LAPACK solves in one call.
    """
    diagonals = np.zeros((2, len(gate)), order="F")
    diagonals[1, :-1] = -gate[1:]

    def solved(right: Array, transposed: str) -> Array:
        return np.asarray(lapack.dtbtrs(diagonals, right.T, "L", transposed, "U")[0].T)

    fresh = (1 - gate) * values
    fresh[:, 0] += gate[0] * start
    smoothed = solved(fresh, "N")

    def back(push: Array) -> Array:
        before = np.concatenate([start[:, None], smoothed[:, :-1]], 1)
        return np.asarray(np.einsum("kn,kn->n", solved(push, "T"), before - values))

    return smoothed, back
