"""Fit a factor model to sampled logits or probabilities by principal components."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._checks import Array, as_finite, check_count, choose, warn
from ..._chunks import chunks
from ..._progress import progress_bar
from .._inputs import check_classes_last
from .sample_files import is_files, read_samples

if TYPE_CHECKING:
    from ..model import FactorModel

FLOOR = 1e-8  # added to a probability before its logarithm
SLACK = 0.02  # in a sum of probabilities that were saved in 8 or 16 bits
BLOCK = 2**18  # values that are handled at a time


def from_samples(
    cls: "type[FactorModel]",
    logits: Any,
    *,
    output: str = "logits",
    rank: int | None = None,
    class_axis: int | None = None,
    key: str | None = None,
    progress: bool = True,
    **details: Any,
) -> "FactorModel":
    """Fit to N draws (N, *S, C); pass `class_axis=1` for torch's (N, C, *S).

    The loadings are the first `rank` principal components (10, or N − 1 if fewer), and the
    diagonal takes what is left, so each logit keeps its sample variance.
    `explained_variance` is the share of the total that the factors carry.

    With `output="probabilities"` the draws are softmax outputs pₙ, as an ensemble's are, and
    `predict()` is the argmax of their mean p̄. A logarithm would let one very sure member outvote
    the rest, so draw n deviates by its tangent at p̄, (pₙ − p̄) / p̄, and counts with the weight √p̄
    in the components. The mean is log p̄, with its gaps widened to keep `probabilities()`
    near p̄. The class axis is the one that sums to 1, and a single channel is the foreground's.

    The draws may be files: a list, or a folder (its .npz files, if it has any). `key` picks one
    of several arrays in each. nnU-Net's .npz files are turned to the axis order of their NIfTI.
    """
    is_softmax = choose(output, ("logits", "probabilities"), "output") == "probabilities"
    logits = list(logits) if isinstance(logits, Iterator) else logits
    if is_files(logits):
        logits, class_axis = read_samples(logits, class_axis, key, details)
    draws = _classes_last(as_finite(logits, "logits"), class_axis, is_softmax)
    n, *shape = draws.shape
    rank = min(10, n - 1) if rank is None else check_count(rank, "rank")
    if rank >= n:
        raise ValueError(f"rank must be at most {n - 1}, one less than the {n} draws, got {rank}")

    rows, centre = draws.reshape(n, -1, shape[-1]), _tangent if is_softmax else _plain
    mean, loadings, diag, explained = _fit(rows, centre, rank, _dtype(draws, is_softmax), progress)
    if is_softmax:
        _stretch(mean, loadings, diag)
    arrays = mean.reshape(shape), loadings.reshape(*shape, rank), diag.reshape(shape)
    model = cls(*arrays, class_axis=-1, **details)
    model.explained_variance = explained
    return model


# Each gives, for a block (N, P, C) in float64, its centre, the deviations and their weights.
def _plain(logits: Array) -> tuple[Array, Array, Any]:
    mean = logits.mean(axis=0)
    return mean, logits - mean, 1.0


def _tangent(p: Array) -> tuple[Array, Array, Any]:
    p[..., 0] += ~p.any(axis=-1)  # nnU-Net can leave zeros outside its crop: background
    mean = p.mean(axis=0)
    return np.log(mean + FLOOR), (p - mean) / (mean + FLOOR), np.sqrt(mean)


def _fit(
    rows: Array, centre: Callable[[Array], Any], rank: int, dtype: Any, progress: bool
) -> tuple[Array, Array, Array, float]:
    """Mean, loadings, diagonal and explained variance of `rows` (N, P, C), block by block."""
    n, pixels, classes = rows.shape
    parts = chunks(pixels, max(BLOCK // (n * classes), 256))
    mean, diag = np.empty((2, pixels, classes), dtype)
    loadings = np.empty((pixels, classes, rank), dtype)

    def weighted(part: slice) -> Array:
        _, deviations, weights = centre(rows[:, part].astype(float))
        return (deviations * weights).reshape(n, -1)

    with progress_bar(2 * len(parts), "fitting the factors", progress) as advance:
        if n > pixels * classes >= rank:  # few logits: the draws' Gram matrix would be the larger
            mixing, sizes, _ = np.linalg.svd(weighted(slice(None)), full_matrices=False)
            variances = sizes**2
        else:
            gram = np.zeros((n, n))
            for block in map(weighted, parts):
                gram += block @ block.T
                advance()
            variances, mixing = (array[..., ::-1] for array in np.linalg.eigh(gram))
        for part in parts:
            mean[part], deviations, _ = centre(rows[:, part].astype(float))
            deviations = deviations.reshape(n, -1).T / np.sqrt(n - 1)
            shared = deviations @ mixing[:, :rank]
            loadings[part] = shared.reshape(-1, classes, rank)
            rest = (deviations**2).sum(axis=1) - (shared**2).sum(axis=1)
            diag[part] = rest.clip(0).reshape(-1, classes)
            advance()
    explained = variances[:rank].sum() / variances.sum() if variances.any() else 1.0
    return mean, loadings, diag, min(float(explained), 1.0)


def _stretch(mean: Array, loadings: Array, diag: Array) -> None:
    """Undo, in place, how noise flattens a softmax: E σ(m + sε) ≈ σ(m / √(1 + πs²/8)).

    Here m is a class's gap to the leading one, and s its spread (MacKay 1992). No argmax changes.
    """
    for part in chunks(len(mean), BLOCK // mean.shape[1] + 1):
        leader = np.arange(part.start, part.stop), mean[part].argmax(axis=1)
        variance = ((loadings[part] - loadings[leader][:, None]) ** 2).sum(axis=2)
        variance += diag[part] + diag[leader][:, None]
        mean[part] += (mean[part] - mean[leader][:, None]) * (np.sqrt(1 + np.pi * variance / 8) - 1)


def _probability_axis(draws: Array, axes: tuple[int, ...]) -> int | None:
    """That of `axes` which holds a softmax, or else a lone sigmoid; None for other values."""
    if draws.min() < 0 or draws.max() > 1 + SLACK:
        return None
    lone = next((axis for axis in axes if draws.shape[axis] == 1), None)
    for axis in (axis for axis in axes if draws.shape[axis] > 1):
        sums = (draw.sum(axis=axis, dtype=np.float32) for draw in draws[:, None])
        # Some programs leave zeros outside a crop; but an empty foreground is all zeros too.
        if all(((abs(s - 1) < SLACK) | ((s == 0) & (lone is None))).all() for s in sums):
            return axis
    return lone


def _classes_last(draws: Array, class_axis: int | None, is_softmax: bool) -> Array:
    if not 3 <= draws.ndim <= 5 or len(draws) < 2 or not draws.size:
        raise ValueError(
            f"logits must have shape (N, *S, C) or be N files, with N ≥ 2, got {draws.shape}"
        )
    if class_axis in (0, -draws.ndim):
        raise ValueError("class_axis cannot be 0, as the first axis of logits counts the draws")
    found = _probability_axis(draws, (-1, 1) if class_axis is None else (class_axis,))
    if not is_softmax:
        if found is not None and np.ptp(draws):
            warn("logits look like probabilities; if they are, pass output='probabilities'")
        if class_axis is None:
            check_classes_last(draws.shape[1:], "logits", draws.shape[:1])
        return np.moveaxis(draws, class_axis or -1, -1)
    if found is None:
        raise ValueError(
            f"probabilities must lie in [0, 1] and sum to 1 over the classes, got shape "
            f"{draws.shape} with values from {draws.min():g} to {draws.max():g}. Give a lone "
            "foreground probability a class axis of 1, and fit overlapping regions one by one"
        )
    draws = np.moveaxis(draws, found, -1)
    return draws if draws.shape[-1] > 1 else np.concatenate([1.0 - draws, draws], axis=-1).clip(0)


def _dtype(draws: Array, is_softmax: bool) -> Any:
    """float32 if that is enough, also for the variances, which square the logits' scale."""
    scale = 1.0 if is_softmax else max(-float(draws.min()), float(draws.max())) or 1.0
    if not 1e-140 < scale < 1e140:
        raise ValueError(f"logits of size {scale:g} have variances beyond float64; rescale them")
    return np.result_type(np.float32, draws) if 1e-12 < scale < 1e12 else np.float64
