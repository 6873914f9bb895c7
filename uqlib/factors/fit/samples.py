"""Fit a factor model to sampled logits or probabilities by principal components."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..._checks import Array, as_finite, check_count
from ..._chunks import chunks
from ..._progress import shown
from ...io import Members
from ..compact.dense import DenseArrays, check_classes_last
from ..compact.rivals import DROPPED, Rivals

SLACK = 0.02  # in a sum of probabilities that were saved in 8 or 16 bits
BLOCK = 2**18  # values that are handled at a time
LEAST = 1e-4  # no class with more of the mean probability is dropped
Fit = tuple[DenseArrays | Rivals, float]  # the parameters, and the variance that factors explain


def choose_rank(rank: int | None, n: int) -> int:
    if n < 2:
        raise ValueError(f"logits must have shape (N, *S, C) or be N files, with N ≥ 2, got {n}")
    rank = min(10, n - 1) if rank is None else check_count(rank, "rank")
    if rank >= n:
        raise ValueError(f"rank must be at most {n - 1}, one less than the {n} draws, got {rank}")
    return rank


def fit_logits(members: Members, rank: int, check_axes: bool, progress: bool) -> Fit:
    """The draws' mean, their first principal components, and what variance is left."""
    if check_axes:
        check_classes_last((*members.grid.shape, members.classes), "logits", (members.count,))
    draws = as_finite(members.array(progress), "logits")
    low, high = float(draws.min()), float(draws.max())
    if draws.dtype.kind in "bu":
        raise ValueError(
            f"logits of type {draws.dtype} are masks or scaled probabilities; divide them by their "
            "full scale, and pass output='probabilities'"
        )
    if 0 <= low < high <= 1 + SLACK:
        raise ValueError(
            "these logits all lie between 0 and 1, as a softmax or a sigmoid does; pass "
            "output='probabilities', or the network's outputs from before that step"
        )
    if low < high and (blank := [index for index, draw in enumerate(draws) if not draw.any()]):
        raise ValueError(f"the logits of draw {blank[0]} are all zero, as after a failed run")
    scale = max(-low, high) or 1.0
    if not 1e-140 < scale < 1e140:
        raise ValueError(f"logits of size {scale:g} have variances beyond float64; rescale them")
    # Variances square the logits' scale.
    dtype = np.result_type(np.float32, draws) if 1e-12 < scale < 1e12 else np.float64

    n, *shape = draws.shape
    rows = draws.reshape(n, -1)
    parts = chunks(rows.shape[1], max(BLOCK // n, 256))
    mean, diag = np.empty((2, rows.shape[1]), dtype)
    loadings = np.empty((rows.shape[1], rank), dtype)

    def deviations(part: slice) -> Array:
        mean[part] = centre = rows[:, part].mean(axis=0, dtype=float)
        return rows[:, part] - centre

    blocks = map(deviations, shown(parts, "finding the factors", progress))
    mixing, explained = _components(blocks, rows.shape, rank)
    for part in shown(parts, "fitting the factors", progress):
        loadings[part], diag[part] = _split(deviations(part), mixing)
    arrays = mean.reshape(shape), loadings.reshape(*shape, rank), diag.reshape(shape)
    return DenseArrays(*arrays, class_axis=-1), explained


def _components(blocks: Iterable[Array], shape: tuple[int, ...], rank: int) -> tuple[Array, float]:
    """How the principal components mix the draws, (N, rank), and their share of the variance.

    `blocks` are columns of the draws' deviations, which have `shape` in all.
    """
    n, size = shape
    if n > size >= rank > 0:  # few logits: the draws' Gram matrix would be the larger
        mixing, sizes, _ = np.linalg.svd(np.hstack(list(blocks)), full_matrices=False)
        variances = sizes**2
    else:
        gram = sum((block @ block.T for block in blocks), np.zeros((n, n)))
        variances, mixing = (array[..., ::-1] for array in np.linalg.eigh(gram))
    explained = variances[:rank].sum() / variances.sum() if variances.any() else 1.0
    signs = np.where(mixing[0, :rank] < 0, -1, 1)  # LAPACK's own vary by machine
    return mixing[:, :rank] * signs, min(float(explained), 1.0)


def _split(deviations: Array, mixing: Array) -> tuple[Array, Array]:
    """The loadings (k, rank) of k logits with `deviations` (N, k), and the variance left, (k,)."""
    n, rank = mixing.shape
    deviations = deviations.T / np.sqrt(max(n - 1, 1))
    loadings = deviations @ mixing
    total, shared = (np.einsum("kj,kj->k", rows, rows) for rows in (deviations, loadings))
    return loadings, np.where(total - shared > 1e-12 * total, total - shared, 0)


def fit_probabilities(members: Members, rank: int, progress: bool) -> Fit:
    """The rivals of softmax outputs pₙ, whose mean is p̄.

    A logarithm would let one very sure member outvote the rest, so draw n deviates by its tangent
    at p̄, (pₙ − p̄) / p̄, and counts with the weight √p̄ in the components. The mean is log p̄. Noise
    flattens a softmax, E σ(m + sε) ≈ σ(m / √(1 + πs²/8)) (MacKay 1992), so each gap m is widened
    by that root, which keeps `probabilities()` near p̄ and changes no argmax.
    """
    winners, counts, classes, values = _in_doubt(members, progress)
    pixels = np.flatnonzero(counts)
    bounds = np.r_[0, counts[pixels].cumsum(dtype=np.int64)]
    counts[pixels] -= 1  # the winner is no rival
    rivals = Rivals.empty(winners, counts, (max(members.classes, 2), rank), np.float32)
    parts = chunks(len(pixels), BLOCK // (4 * members.count) + 1)

    def centred(part: slice) -> tuple[slice, Array, Array]:
        entries = slice(bounds[part.start], bounds[part.stop])
        draws = values[entries].T.astype(float, order="C")
        mean = draws.mean(axis=0)
        return entries, mean, draws - mean

    weighted = (deviations / np.sqrt(mean) for _, mean, deviations in map(centred, parts))
    mixing, explained = _components(weighted, values.T.shape, rank)
    done = 0
    for part in shown(parts if len(pixels) else [], "fitting the factors", progress):
        entries, mean, deviations = centred(part)
        starts = bounds[part] - entries.start
        if (np.abs(np.add.reduceat(mean + deviations, starts, axis=1) - 1) > SLACK).any():
            raise _not_probabilities(members, "at some pixels they do not")
        loadings, diag = _split(deviations / mean, mixing)
        sizes, index = np.diff(starts, append=len(mean)), np.arange(len(mean))
        is_top = mean == np.maximum.reduceat(mean, starts).repeat(sizes)
        tops = np.minimum.reduceat(np.where(is_top, index, len(mean)), starts)  # the lowest class
        winners[pixels[part]] = classes[entries][tops]

        rows = np.delete(index, tops)
        top = tops.repeat(sizes - 1)
        slopes = loadings.take(rows, axis=0) - loadings.take(top, axis=0)
        variance = np.einsum("kj,kj->k", slopes, slopes) + diag[rows] + diag[top]
        out = rivals.span(slice(done, done := done + int((sizes > 1).sum())))
        out.gaps[:] = np.log(mean[top] / mean[rows]) * np.sqrt(1 + np.pi * variance / 8)
        out.classes[:], out.slopes[:] = classes[entries][rows], slopes
        out.variances[:], out.shared[:] = diag[rows], diag[tops[sizes > 1]]
    return rivals, explained


def _in_doubt(members: Members, progress: bool) -> tuple[Array, Array, Array, Array]:
    """Read the members once, and keep the entries whose mean probability is not negligible.

    Gives the class of each pixel that is sure and the count of entries of all others, each (P,),
    and the entries' classes (k,) and values (k, N), pixel by pixel.
    """
    size = max(members.classes, 2)
    floor = min(LEAST, DROPPED / (size - 1))
    winners, n_sure = np.full(members.pixels, size, np.uint16), 0  # `size` until it is known
    counts, found = np.zeros_like(winners), list[tuple[Array, Any, Any]]()
    for some, part, block in members.blocks(progress):
        if not 0 <= block.min() <= block.max() <= 1 + SLACK:
            raise _not_probabilities(members, f"they reach {block.min():g} and {block.max():g}")
        block = block.astype(np.float32, copy=False)
        if members.classes == 1:
            block = np.concatenate([1 - block, block], axis=1).clip(0)
        for label, plane in enumerate(block.swapaxes(0, 1), some.start):
            total = plane.sum(axis=0)
            kept = np.flatnonzero(total > members.count * floor)
            is_sure = total[kept] > members.count * (1 - floor)
            winners[part][kept[is_sure]] = label
            n_sure += int(is_sure.sum())
            counts[part][unsure := kept[~is_sure]] += 1
            found.append((part.start + unsure, label, plane.T[unsure]))

    if n_sure != np.count_nonzero(winners < size) or not (n_sure or counts.any()):
        raise _not_probabilities(members, "some pixels have two sure classes, or all have none")
    rounded_up = np.flatnonzero((counts > 0) & (winners < size))  # 16 bits turn 0.9998 into 1
    counts[rounded_up] += 1
    found.append((rounded_up, winners[rounded_up], 1))
    winners[winners == size] = 0  # nnU-Net leaves zeros outside its crop: background

    counts, total = members.turned(counts).flatten(), int(counts.sum(dtype=np.int64))
    free = np.arange(members.pixels, dtype=np.min_scalar_type(max(total, members.pixels)))
    stored = members.turned(free).ravel()[counts > 0]
    free[stored] = counts[counts > 0].cumsum() - counts[counts > 0]  # each pixel's next entry
    classes, values = np.empty(total, np.uint16), np.empty((total, members.count), np.float32)
    for pixels, labels, chances in found:
        entries = free[pixels]
        classes[entries], values[entries], free[pixels] = labels, chances, entries + 1
    return members.turned(winners).flatten(), counts, classes, values


def _not_probabilities(members: Members, fault: str) -> ValueError:
    return ValueError(
        f"probabilities must lie in [0, 1] and sum to 1 over the classes in every draw, but {fault}"
        f" (read as {members.classes} classes). Give a lone foreground probability a class axis "
        "of 1, fit overlapping regions one by one, and give pixels without data (NaN) a class"
    )
