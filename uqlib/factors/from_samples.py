"""Fit a factor model to sampled logits by principal components."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._checks import Array, as_finite, check_count
from .._chunks import chunks
from ._inputs import check_classes_last

if TYPE_CHECKING:
    from .model import FactorModel


def from_samples(
    cls: "type[FactorModel]",
    logits: Any,
    *,
    rank: int | None = None,
    class_axis: int | None = None,
    **details: Any,
) -> "FactorModel":
    """Fit to N draws of logits (N, *S, C); pass `class_axis=1` for torch's (N, C, *S).

    The loadings are the first `rank` principal components (10, or N − 1 if fewer), and the
    diagonal takes what is left, so each logit keeps its sample variance.
    `explained_variance` is the share of the total that the factors carry.
    """
    mean, loadings, diag, explained = fit(logits, rank, class_axis)
    model = cls(mean, loadings, diag, class_axis=-1, **details)
    model.explained_variance = explained
    return model


def fit(logits: Any, rank: int | None, class_axis: int | None) -> tuple[Array, Array, Array, float]:
    """Mean, loadings, diagonal and explained variance; see `FactorModel.from_samples`."""
    logits = as_finite(logits, "logits")
    if not 3 <= logits.ndim <= 5 or len(logits) < 2 or not logits.size:
        raise ValueError(f"logits must have shape (N, *S, C) with N ≥ 2, got {logits.shape}")
    if class_axis is None:
        check_classes_last(logits.shape[1:], "logits", logits.shape[:1])
    if class_axis in (0, -logits.ndim):
        raise ValueError("class_axis cannot be 0, as the first axis of logits counts the draws")
    logits = np.moveaxis(logits, -1 if class_axis is None else class_axis, -1)
    n, *shape = logits.shape
    rank = min(10, n - 1) if rank is None else check_count(rank, "rank")
    if rank >= n:
        raise ValueError(f"rank must be at most {n - 1}, one less than the {n} draws, got {rank}")

    rows = logits.reshape(n, -1)
    mean = rows.mean(axis=0, dtype=float)
    if n > rows.shape[1] >= rank:  # few logits: their covariance is the smaller matrix
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(rows, rowvar=False)))
        loadings = (axes * np.sqrt(variances.clip(0)))[:, ::-1][:, :rank]
    else:
        parts = chunks(len(mean), 16384)
        gram = sum((rows[:, part] - mean[part]) @ (rows[:, part] - mean[part]).T for part in parts)
        mixing = np.linalg.eigh(gram)[1][:, ::-1][:, :rank] / np.sqrt(n - 1)
        loadings = np.concatenate([(rows[:, part] - mean[part]).T @ mixing for part in parts])

    variance, shared = rows.var(axis=0, ddof=1, dtype=float), (loadings**2).sum(axis=1)
    explained = min(shared.sum() / variance.sum(), 1.0) if variance.any() else 1.0
    dtype = np.result_type(np.float32, logits)
    return (
        mean.reshape(shape).astype(dtype),
        loadings.reshape(*shape, rank).astype(dtype),
        (variance - shared).clip(0).reshape(shape).astype(dtype),
        float(explained),
    )
