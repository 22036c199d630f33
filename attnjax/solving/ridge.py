"""Ridge regression, with a prediction for every group from a fit that left the group out."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_factor, cho_solve
from scipy import linalg

from attnjax.ops.arrays import matmul
from attnjax.runtime import sharding

PENALTIES = (0.3, 1.0, 5.0)  # For each standardised column.
_FOLDS = 5
_BATCH = 1024
_ROUNDING = 64  # Rows are padded to a multiple, so that most fits share a compiled program.


class Fit(NamedTuple):
    kernel: Any  # [width, outputs]
    bias: Any  # [outputs]
    held_out: Any  # [rows, outputs]

    def columns(self, chosen: np.ndarray) -> "Fit":
        return Fit(*(each[..., chosen] for each in self))


def fit(
    x: np.ndarray,
    rows: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    most_for_a_kernel: int = 2560,
    questions: np.ndarray | None = None,
) -> Fit:
    """Regresses the targets on these rows of `x`, at the penalty with the least held-out error.

    `x` may be a memory map of any length. The other arrays have one entry for each of `rows`.
    Past `most_for_a_kernel` rows, the normal equations are the cheaper form. `questions` has a
    number for each column of the targets: each question gets its own penalty.
    """
    questions = np.zeros(targets.shape[1]) if questions is None else questions
    together = (questions[:, None] == questions).astype(np.float32)
    weights = (weights / weights.mean()).astype(np.float32)
    if len(rows) > most_for_a_kernel:
        return _by_normal_equations(x, rows, targets, weights, groups, together)
    return _by_kernel(x[rows].astype(np.float32), targets, weights, groups, together)


def padded(array: np.ndarray, multiple: int = _ROUNDING) -> np.ndarray:
    """With rows of zeros added. They count for nothing, since their weights are zero too."""
    return np.pad(array, [(0, -len(array) % multiple), *[(0, 0)] * (array.ndim - 1)])


def gram(batches: Iterator[np.ndarray]) -> Any:
    """The sum of XᵀX over batches of rows, each shared out over the devices."""
    mesh = sharding.data_mesh(jax.local_devices())
    total = None
    for batch in batches:
        rows = jax.device_put(padded(batch, _ROUNDING * mesh.size), sharding.by_example(mesh))
        total = _gram(rows) if total is None else jax.block_until_ready(total + _gram(rows))
    return jax.device_get(total)


@jax.jit
def _gram(x: Array) -> Array:
    return matmul(x.T.astype(jnp.float32), x.astype(jnp.float32))


def solve(matrix: np.ndarray, penalty: float, right: np.ndarray) -> np.ndarray:
    """(matrix + penalty · I)⁻¹ right, for a positive semi-definite matrix."""
    penalised = matrix + penalty * np.eye(len(matrix), dtype=matrix.dtype)
    return linalg.cho_solve(linalg.cho_factor(penalised, lower=True), right)


def _by_kernel(
    x: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    together: np.ndarray,
) -> Fit:
    """With H = (K + λI)⁻¹, group g's residual without its own rows is (H_gg)⁻¹ (H y)_g.

    It is in NumPy: at this size, compiling a program takes longer than the work.
    """
    targets = targets.astype(np.float32)
    shares = weights / weights.sum()
    root = np.sqrt(weights)[:, None]
    mean = shares @ x
    level = shares @ targets
    width = x.shape[1]
    centred = x - mean
    scale = _scale(shares @ centred**2)
    design = centred * scale * root
    y = (targets - level) * root
    # The second term is an intercept, which is fitted again whenever a group is left out.
    kernel = design @ design.T / width + root * root.T
    by_size = _members_by_size(groups)

    def at(penalty: float) -> tuple[np.ndarray, np.ndarray]:
        factor = _inverse_factor(kernel + penalty * np.eye(len(x), dtype=np.float32))
        duals = factor @ (factor.T @ y)
        residuals = np.empty_like(duals)
        for members in by_size:
            own = factor[members]
            residuals[members] = np.linalg.solve(own @ own.mT, duals[members])
        return duals, residuals

    duals, residuals = np.stack(list(map(at, PENALTIES)), axis=1)
    best = ((residuals**2).sum(axis=1) @ together).argmin(axis=0)
    duals = np.choose(best, duals)
    slopes = design.T @ duals * scale[:, None] / width
    bias = level + root[:, 0] @ duals - mean @ slopes
    return Fit(slopes, bias, targets - np.choose(best, residuals) / np.maximum(root, 1e-9))


def _members_by_size(groups: np.ndarray) -> list[np.ndarray]:
    """[groups, size] rows, for each size that a group has."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)[groups[order]]
    return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]


def _inverse_factor(matrix: np.ndarray) -> np.ndarray:
    """F, such that F Fᵀ is the inverse of a positive definite matrix."""
    inverse, _ = linalg.lapack.strtri(linalg.cholesky(matrix.T, lower=True), lower=True)
    return inverse.T


def _by_normal_equations(
    x: np.ndarray,
    rows: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    together: np.ndarray,
) -> Fit:
    """Memory is that of one batch. The groups are held out in folds, and not one by one."""
    width = x.shape[1]
    folds = np.unique(groups, return_inverse=True)[1] % _FOLDS
    # Sums about a rough mean lose no digits in float32.
    origin = x[rows[:: len(rows) // _BATCH + 1]].mean(axis=0, dtype=np.float32)

    def batches(fold: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        members = np.flatnonzero(folds == fold)
        for part in np.split(members, range(_BATCH, len(members), _BATCH)):
            yield part, x[rows[part]] - origin

    def design(part: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        columns = np.c_[np.ones(len(part), np.float32), inputs, targets[part]]
        return columns * np.sqrt(weights[part, None])

    sums = [gram(design(*batch) for batch in batches(fold)) for fold in np.unique(folds)]
    total = np.sum(sums, axis=0)
    held_out = np.zeros((len(PENALTIES), *targets.shape), np.float32)
    for fold, own in enumerate(sums):
        kernels, biases = jax.device_get(_from_sums(total - own, width))
        for part, inputs in batches(fold):
            held_out[:, part] = inputs @ kernels + biases[:, None]
    best = (weights @ (held_out - targets) ** 2 @ together).argmin(axis=0)
    kernel, bias = (np.choose(best, each) for each in jax.device_get(_from_sums(total, width)))
    return Fit(kernel, bias - origin @ kernel, np.choose(best, held_out))


@functools.partial(jax.jit, static_argnums=1)
def _from_sums(sums: Array, width: int) -> tuple[Array, Array]:
    """Each penalty's kernel and bias, from the products of the columns [1, inputs, targets]."""
    count = jnp.maximum(sums[0, 0], 1e-9)
    means = sums[0, 1:] / count
    scatter = sums[1:, 1:] - count * jnp.outer(means, means)
    scale = _scale(jnp.diag(scatter)[:width] / count)[:, None]
    inputs = scatter[:width, :width] * scale * scale.T
    right = scatter[:width, width:] * scale

    def at(penalty: Array) -> Array:
        factor = cho_factor(inputs + penalty * width * jnp.eye(width), lower=True)
        return cho_solve(factor, right) * scale

    with jax.default_matmul_precision("highest"):
        kernels = jax.lax.map(at, jnp.array(PENALTIES))
    return kernels, means[None, width:] - matmul(means[:width], kernels)


def _scale(variance: Any) -> Any:
    """What standardises each column. One that hardly varies is not blown up."""
    return (variance.clip(0) + 0.01 * variance.mean() + 1e-12) ** -0.5
