"""The range of each class's area under the model's own samples."""

import threading

import numpy as np

from .._checks import Array
from .._chunks import chunks
from .._progress import progress_bar
from ..factors import FactorModel

SAMPLES, LEVEL = 200, 0.9
HOPELESS = 5  # standard deviations behind the leader; such a class wins 3 samples in ten million


def own_ranges(model: FactorModel, stop: threading.Event | None = None) -> Array:
    """The central 90% of each class's area in pixels, diagonal included, (C, 2).

    Only contested pixels are sampled, and there only the classes that can win. A thread that
    passes `stop` shows no progress, and is interrupted by that event.
    """
    rng, (mean, loadings) = np.random.default_rng(0), model.flat()
    z = rng.standard_normal((model.rank, SAMPLES)).astype(mean.dtype)
    diag = np.broadcast_to(0, mean.shape) if model.diag is None else model.diag.reshape(mean.shape)
    areas, parts = np.zeros((model.n_classes, SAMPLES), int), chunks(len(mean), 1024)
    with progress_bar(len(parts), "sampling areas", stop is None) as advance:
        for part in parts:
            if stop is not None and stop.is_set():
                raise InterruptedError
            areas += _sampled_areas(mean[part], loadings[part], diag[part], z, rng)
            advance()
    return np.quantile(areas, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=1).round().astype(int).T


def _sampled_areas(
    mean: Array, loadings: Array, diag: Array, z: Array, rng: np.random.Generator
) -> Array:
    classes, leader = mean.shape[1], mean.argmax(axis=1)
    top = np.arange(len(mean)), leader
    slopes = loadings - loadings[top][:, None]
    spread = np.sqrt(np.einsum("pkj,pkj->pk", slopes, slopes) + diag + diag[top][:, None])
    can_win = mean[top][:, None] - mean < HOPELESS * spread
    can_win[top] = True
    contested = np.flatnonzero(can_win.sum(axis=1) > 1)
    can_win = can_win[contested]
    present = np.flatnonzero(can_win.any(axis=0))

    best = np.full((len(contested), SAMPLES), -np.inf, mean.dtype)
    winners = np.zeros(best.shape, np.uint16)
    for k in present:
        rows = np.flatnonzero(can_win[:, k])
        at = contested[rows], k
        logits = mean[at][:, None] + loadings[at] @ z
        if diag[at].any():
            logits += np.sqrt(diag[at])[:, None] * rng.standard_normal(logits.shape, np.float32)
        winners[rows] = np.where(logits > best[rows], np.uint16(k), winners[rows])
        best[rows] = np.maximum(best[rows], logits)

    certain = np.bincount(np.delete(leader, contested), minlength=classes)
    areas = np.repeat(certain[:, None], SAMPLES, axis=1)
    for k in present:
        areas[k] += (winners[can_win[:, k]] == k).sum(axis=0)
    return areas
