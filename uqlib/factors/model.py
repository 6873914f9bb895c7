"""The low-rank Gaussian over logits, read as a factor model."""

import copy
import math
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import ndimage, special

from .._checks import Array, Seed, as_finite, as_mask, check_count, choose
from .._chunks import chunks
from .._progress import shown
from ..io import Archive, Grid, Members, PathLike, Raster, as_raster, common_grid
from ._fast.integrals import expected_softmax, normal_points, with_dropped
from ._fast.parallel import in_parallel
from ._fast.pixels import leaders
from .edit import clicks as exact_clicks
from .edit import posterior
from .edit.regions import Region
from .fit import features as feature_fit
from .fit import samples as sample_fit
from .fit.arrays import DenseArrays, find_rivals, frozen
from .fit.details import as_class_names, as_colors, as_image, as_labels, as_orthogonal
from .rivals import REACH, Rivals, SparseProbabilities, count_labels

FORMAT = Archive("factor-model", 2)  # 2 adds the grid, and rivals in place of dense arrays
SMALL = 2**20  # up to this many logits each draws its own ε, so that a seed outlasts rounding
Where = tuple[slice, ...] | Array  # a box, or flat indices of pixels in any shape


class FactorModel:
    """Logits η = μ + Γz + √Ψ ε, with z ~ N(0, I_R) and ε ~ N(0, I) (Nussbaum et al. 2022, eq. 1).

    For an image of shape S (1D, 2D or 3D), C classes and rank R, `mean` μ is (*S, C), `loadings`
    Γ is (*S, C, R) and `diag` holds the variances Ψ, (*S, C), or is None for none. Pass
    `class_axis=0` for channel-first arrays, (C, *S) and (C, *S, R). With C = 1 the logit is that
    of class 1 and class 0 gets the constant 0, so the model has two classes.

    `class_names`, `colors` (hex, names or RGB), `image` ((*S,) or (*S, bands)), `labels` ((*S,) or
    (raters, *S)) and `grid` are optional, and go with the model into figures and files. Without
    `grid` it is that of the image or the labels, if they are files. A missing label becomes −1.

    The arrays are read-only copies: float64 if an input needs that, else float32. All analyses
    read `rivals`, the part of them that is in doubt. A model from probabilities holds nothing
    else, and fills `mean`, `loadings` and `diag` only when they are asked for.

    >>> model = uq.FactorModel(mean=[[-1.0], [2.0]], loadings=[[[1.0]], [[0.0]]])
    >>> model.predict(), model.predict([1.5])
    (array([0, 1]), array([1, 1]))
    """

    shape: tuple[int, ...]
    n_classes: int
    rank: int
    grid: Grid
    image: Array | None = None
    labels: Array | None = None
    rotation: Array  # (R, R): these loadings are the network's @ rotation
    rotation_name: str = "unrotated"
    stored_rotations: dict[str, Array]  # matrices for the network's loadings, from a file
    explained_variance: float | None = None  # set by `from_samples`

    # `rotated` and `within` share what is held, and only note what to do to it on reading.
    _held: DenseArrays | Rivals
    _turn: Array | None = None
    _fade: tuple[Array, Array] | None = None  # the pixels that vary, and their factor on Γ and √Ψ

    def __init__(
        self,
        mean: Any,
        loadings: Any,
        diag: Any = None,
        *,
        class_axis: int | None = None,
        class_names: Sequence[str] | None = None,
        colors: Sequence[Any] | None = None,
        image: Any = None,
        labels: Any = None,
        grid: Grid | None = None,
    ) -> None:
        arrays = DenseArrays(mean, loadings, diag, class_axis)
        self._hold(arrays, arrays.shape)
        self._describe(class_names, colors, image, labels, grid)

    def _hold(self, held: DenseArrays | Rivals, shape: tuple[int, ...]) -> None:
        self._held, self.shape, self.grid = held, shape, Grid(shape)
        self.n_classes, self.rank = held.rows(np.arange(0))[1].shape[1:]
        self.rotation, self.stored_rotations = np.eye(self.rank), {}
        self.class_names = as_class_names(None, self.n_classes)
        self.colors = as_colors(None, self.n_classes)

    def _describe(self, names: Any, colors: Any, image: Any, labels: Any, grid: Any) -> None:
        if names is not None:
            self.class_names = as_class_names(names, self.n_classes)
        if colors is not None:
            self.colors = as_colors(colors, self.n_classes)
        if image is not None:
            image = as_image(image, self.shape)
            self.image = image.array.copy()
        if labels is not None:
            labels = as_labels(labels, self.shape, self.n_classes)
            self.labels = labels.array
        inputs = {"the model": self.grid, "grid": grid, "image": image, "labels": labels}
        self.grid = common_grid(inputs)

    def __copy__(self) -> "FactorModel":
        model = object.__new__(type(self))
        filled = ("mean", "loadings", "diag", "rivals", "varying_rivals")
        vars(model).update({key: value for key, value in vars(self).items() if key not in filled})
        return model

    def __repr__(self) -> str:
        return (
            f"FactorModel(shape={self.shape}, classes={self.n_classes}, rank={self.rank}, "
            f"rotation={self.rotation_name!r})"
        )

    # Other ways to a model

    @classmethod
    def from_torch(
        cls,
        distribution: Any,
        *,
        shape: Sequence[int],
        class_names: Sequence[str] | None = None,
        colors: Sequence[Any] | None = None,
        image: Any = None,
        labels: Any = None,
    ) -> "FactorModel":
        """From a `LowRankMultivariateNormal` over logits of `shape` (C, *S), flattened."""
        if not hasattr(distribution, "cov_factor"):
            raise ValueError(
                f"distribution must be a LowRankMultivariateNormal, got {type(distribution)}"
            )
        if distribution.loc.numel() != math.prod(shape):
            raise ValueError(
                f"shape must be (C, *S) of one image with {distribution.loc.numel()} logits in "
                f"all, got {tuple(shape)}; the distribution's are {tuple(distribution.loc.shape)}"
            )
        if len(shape) > 2 and 4 * shape[-1] <= min(shape[:-1]) and class_names is None:
            raise ValueError(
                f"shape {tuple(shape)} looks channel-last, but must be (C, *S). If there really "
                f"are {shape[0]} classes, list their class_names"
            )
        mean, diag = distribution.loc.reshape(*shape), distribution.cov_diag.reshape(*shape)
        model = cls(mean, distribution.cov_factor.reshape(*shape, -1), diag, class_axis=0)
        model._describe(class_names, colors, image, labels, None)
        return model

    @classmethod
    def from_samples(
        cls,
        logits: Any,
        *,
        output: str = "logits",
        rank: int | None = None,
        class_axis: int | None = None,
        key: str | None = None,
        progress: bool = True,
        class_names: Sequence[str] | None = None,
        colors: Sequence[Any] | None = None,
        image: Any = None,
        labels: Any = None,
    ) -> "FactorModel":
        """Fit to N draws (N, *S, C); pass `class_axis=1` for torch's (N, C, *S).

        The loadings are the first `rank` principal components (10, or N − 1 if fewer), and the
        diagonal takes what is left, so each logit keeps its sample variance.
        `explained_variance` is the share of the total that the factors carry.

        With `output="probabilities"` the draws are softmax outputs, as an ensemble's are, and
        `predict()` is the argmax of their mean. The class axis is then the one that sums to 1,
        and a single channel is the foreground's. Only what is in doubt is kept.

        The draws may be files: a list, or a folder (its .npz files, if it has any). `key` picks
        one of several arrays in each. nnU-Net's are turned to the axis order of their NIfTI.

        >>> folds = np.array([[[0.9], [0.1]], [[0.4], [0.0]], [[0.8], [0.2]]])
        >>> uq.FactorModel.from_samples(folds, output="probabilities").predict()
        array([1, 0])
        """
        is_softmax = choose(output, ("logits", "probabilities"), "output") == "probabilities"
        like = _rasters(image, labels)
        members = Members(
            logits, probabilities=is_softmax, class_axis=class_axis, key=key, like=like
        )
        rank = sample_fit.choose_rank(rank, members.count)
        if is_softmax:
            fit = sample_fit.fit_probabilities(members, rank, progress)
        else:
            is_told = class_axis is not None or members.grid.spacing is not None
            fit = sample_fit.fit_logits(members, rank, not is_told, progress)
        model = cls._from_fit(fit, members)
        model._describe(class_names, colors, *like, members.grid)
        return model

    @classmethod
    def from_probabilities(
        cls,
        probabilities: Any,
        *,
        class_axis: int | None = None,
        key: str | None = None,
        class_names: Sequence[str] | None = None,
        colors: Sequence[Any] | None = None,
        image: Any = None,
        labels: Any = None,
    ) -> "FactorModel":
        """A model of rank 0 from one softmax output (*S, C): an array, a `Raster` or a file.

        >>> uq.FactorModel.from_probabilities([[0.2, 0.8], [1, 0]]).probabilities().round(3)
        array([[0.2, 0.8],
               [1. , 0. ]])
        """
        axis = class_axis + 1 if class_axis is not None and class_axis >= 0 else class_axis
        like = _rasters(image, labels)
        members = Members([probabilities], probabilities=True, class_axis=axis, key=key, like=like)
        model = cls._from_fit(sample_fit.fit_probabilities(members, 0, progress=True), members)
        model._describe(class_names, colors, *like, members.grid)
        return model

    @classmethod
    def _from_fit(cls, fit: sample_fit.Fit, members: Members) -> "FactorModel":
        model = object.__new__(cls)
        model._hold(fit.parameters, members.grid.shape)
        model.explained_variance = fit.explained_variance
        return model

    @classmethod
    def from_features(
        cls,
        features: Any,
        points: Mapping[Any, int | str],
        *,
        background: int | str | None = None,
        rank: int = 10,
        noise: float = 0.3,
        shape: Sequence[int] | None = None,
        class_names: Sequence[str] | None = None,
        colors: Sequence[Any] | None = None,
        image: Any = None,
        labels: Any = None,
        progress: bool = True,
    ) -> "FactorModel":
        """Segment by Bayesian linear regression from `features` (*G, F) to {pixel: class}.

        `uqlib.factors.fit.features.from_features` has the formulas and the options.
        """
        return feature_fit.from_features(
            cls,
            features,
            points,
            background=background,
            rank=rank,
            noise=noise,
            shape=shape,
            class_names=class_names,
            colors=colors,
            image=image,
            labels=labels,
            progress=progress,
        )

    # The parameters: what is in doubt, some pixels, or all

    @cached_property
    def rivals(self) -> Rivals:
        """Each pixel's winner, and the classes that contest it."""
        return self._adjusted(self._held_rivals())

    @cached_property
    def varying_rivals(self) -> Rivals:
        """`rivals`, but after `within` only those of its region."""
        if self._fade is None:
            return self.rivals
        rivals, region = self._held_rivals(), self._fade[0]
        inside = rivals.take(region)
        return self._adjusted(inside._replace(winners=rivals.winners, pixels=region[inside.pixels]))

    def _held_rivals(self, reach: float = REACH) -> Rivals:
        held = self._held
        if isinstance(held, Rivals):
            return held
        if reach <= REACH:
            return held.rivals
        return find_rivals(held.mean, held.loadings, held.diag, reach)

    def _adjusted(self, rivals: Rivals) -> Rivals:
        if self._turn is not None:
            rivals = rivals._replace(slopes=self._turned(rivals.slopes))
        if self._fade is not None:
            weights = self._weights(rivals.pixels).astype(rivals.gaps.dtype)
            by_row = rivals.by_row(weights)
            rivals = rivals._replace(
                shared=rivals.shared * weights**2,
                slopes=rivals.slopes * by_row[:, None],
                variances=rivals.variances * by_row**2,
            )
        return rivals

    def _turned(self, loadings: Array) -> Array:
        if self._turn is None:
            return loadings
        rows = loadings.reshape(math.prod(loadings.shape[:-1]), self.rank)
        return (rows @ self._turn.astype(rows.dtype)).reshape(loadings.shape)

    def _weights(self, pixels: Array) -> Array:
        if self._fade is None:
            return np.ones(len(pixels))
        region, weights = self._fade
        places = np.searchsorted(region, pixels)
        return np.append(weights, 0)[places] * (np.append(region, -1)[places] == pixels)

    def _pixels(self, where: Where | None) -> Array:
        if where is None:
            where = (slice(None),) * len(self.shape)
        if not isinstance(where, tuple):
            return np.asarray(where)
        sides = (np.arange(length)[side] for length, side in zip(self.shape, where, strict=True))
        return np.asarray(np.ravel_multi_index(np.ix_(*sides), self.shape))

    def rows(self, where: Where | None = None) -> tuple[Array, Array, Array]:
        """Copies of μ (..., C), Γ (..., C, R) and Ψ (..., C) in a box, or at flat indices."""
        pixels = self._pixels(where)
        mean, loadings, diag = self._held.rows(pixels.ravel())
        if self._fade is not None:
            weights = self._weights(pixels.ravel())[:, None]
            loadings *= weights[..., None]
            diag *= weights**2
        shape = (*pixels.shape, self.n_classes)
        loadings = self._turned(loadings).reshape(*shape, self.rank)
        return mean.reshape(shape), loadings, diag.reshape(shape)

    def _dense(self, name: str) -> Array:
        """`mean`, `loadings` or `diag` of all pixels."""
        held, index = self._held, ("mean", "loadings", "diag").index(name)
        as_given = name == "mean" or (self._turn is None and self._fade is None)
        if isinstance(held, DenseArrays) and as_given:
            array = getattr(held, name)
        else:
            pixels, first = self._pixels(None).ravel(), self.rows(np.arange(0))[index]
            array = np.empty((len(pixels), *first.shape[1:]), first.dtype)
            for part in chunks(len(pixels)):
                array[part] = self.rows(pixels[part])[index]
        return frozen(array).reshape(*self.shape, *array.shape[1:])

    @cached_property
    def mean(self) -> Array:
        """μ, (*S, C)."""
        return self._dense("mean")

    @cached_property
    def loadings(self) -> Array:
        """Γ, (*S, C, R)."""
        return self._dense("loadings")

    @cached_property
    def diag(self) -> Array | None:
        """Ψ, (*S, C), or None if none was given."""
        return self._dense("diag") if self._has_diag() else None

    def _has_diag(self) -> bool:
        return isinstance(self._held, Rivals) or self._held.diag is not None

    @property
    def nbytes(self) -> int:
        """The size of the parameters, in the form in which they are held and saved."""
        return self._held.nbytes

    def flat(self) -> tuple[Array, Array]:
        """Mean (P, C) and loadings (P, C, R), with the P pixels along one axis."""
        flat_mean = self.mean.reshape(-1, self.n_classes)
        return flat_mean, self.loadings.reshape(*flat_mean.shape, self.rank)

    def varying_pixels(self) -> Array:
        """The flat indices of the pixels that may have loadings, ascending."""
        if isinstance(self._held, Rivals):
            return self.varying_rivals.pixels.copy()
        return np.arange(math.prod(self.shape)) if self._fade is None else self._fade[0].copy()

    # Predictions

    def as_z(self, z: Any) -> Array:
        """A value for each factor, (R,); zeros for None."""
        z = np.zeros(self.rank) if z is None else as_finite(z, "z").astype(float)
        if z.shape != (self.rank,):
            raise ValueError(f"z must have shape ({self.rank},), one value a factor, got {z.shape}")
        return z

    _factors = as_z  # TRANSITIONAL

    def logits(self, z: Any = None, where: Where | None = None) -> Array:
        """μ + Γz, (*S, C), or only in a box or at flat indices."""
        z, pixels = self.as_z(z), self._pixels(where)
        flat, held_z = pixels.ravel(), z if self._turn is None else self._turn @ z
        logits = np.empty((len(flat), self.n_classes))
        for part in chunks(len(flat)):
            logits[part] = self._held.means(flat[part])
            if z.any():
                shifts = self._held.shifts(flat[part], held_z)
                logits[part] += shifts * self._weights(flat[part])[:, None]
        return logits.reshape(*pixels.shape, self.n_classes)

    def predict(self, z: Any = None) -> Array:
        """Labels argmax(μ + Γz), (*S,); the mean prediction without z. Ties: the lowest class."""
        z = self.as_z(z)
        if not z.any():
            labels = self._held_rivals().winners
        elif isinstance(self._held, Rivals) or math.hypot(*z) <= REACH:
            labels = self.varying_rivals.labels(z)
        else:  # so far out, a class that was dropped can win
            pixels = self._pixels(None).ravel()
            parts = [self.logits(z, pixels[part]).argmax(axis=1) for part in chunks(len(pixels))]
            labels = np.concatenate(parts)
        return labels.astype(np.int64).reshape(self.shape)

    def sample(
        self, n: int, *, diagonal: bool = True, temperature: float = 1.0, rng: Seed = None
    ) -> Array:
        """Labels (n, *S) of η = μ + temperature · (Γz + √Ψ ε); `diagonal=False` leaves out ε."""
        rivals, draws = self._sampler(n, diagonal, temperature, rng)
        labels = np.tile(rivals.winners.astype(np.int64), (n, 1))
        for sample, drawn in zip(labels, draws, strict=True):
            sample[rivals.pixels] = drawn
        return labels.reshape(n, *self.shape)

    def sample_areas(
        self,
        n: int,
        *,
        diagonal: bool = True,
        temperature: float = 1.0,
        rng: Seed = None,
        stop: threading.Event | None = None,
    ) -> Array:
        """Each class's pixels in each of the same `sample`s, (n, C), without holding them.

        A thread that passes `stop` shows no progress, and that event raises `InterruptedError`.
        """
        rivals, draws = self._sampler(n, diagonal, temperature, rng)
        count = partial(count_labels, classes=self.n_classes)
        areas = np.tile(count(rivals.winners) - count(rivals.winners[rivals.pixels]), (n, 1))
        for index in shown(range(n), "sampling areas", stop is None):
            if stop is not None and stop.is_set():
                raise InterruptedError
            areas[index] += count(next(draws))
        return areas

    def _sampler(
        self, n: int, diagonal: bool, temperature: float, rng: Seed
    ) -> tuple[Rivals, Iterator[Array]]:
        """The rivals that can win, and for each sample the labels of their pixels."""
        if not 0 <= temperature < math.inf:
            raise ValueError(f"temperature must be finite and at least 0, got {temperature!r}")
        rng, reach = np.random.default_rng(rng), REACH * temperature
        factors = temperature * rng.standard_normal((check_count(n, "n", 0), self.rank))
        rivals = self.varying_rivals if reach <= REACH else self._adjusted(self._held_rivals(reach))
        rivals = rivals.near(reach, diagonal=diagonal)
        if not (diagonal and (rivals.variances.any() or rivals.shared.any())):
            return rivals, (leaders(rivals, z, np.empty(0)) for z in factors)

        # Where in one sample's ε each contested pixel's winner, and each rival, finds its own
        size, contested = len(rivals.winners) * self.n_classes, len(rivals.pixels)
        if size <= SMALL:
            winners = rivals.pixels * self.n_classes + rivals.winners[rivals.pixels]
            others = rivals.owners * self.n_classes + rivals.classes
        else:
            size = contested + len(rivals.gaps)
            winners, others = np.arange(contested), np.arange(contested, size)
        winners = rivals.by_row(winners)
        own, shared = np.sqrt(rivals.variances), rivals.by_row(np.sqrt(rivals.shared))

        def draw(z: Array) -> Array:
            noise = temperature * rng.standard_normal(size)
            return leaders(rivals, z, own * noise[others] - shared * noise[winners])

        return rivals, map(draw, factors)

    def probabilities(self, *, n: int = 256, rng: Seed = 0) -> Array:
        """The expected softmax E[softmax(μ + Γz + √Ψ ε)], (*S, C).

        An SSN draws a label from softmax(η), so this is the chance that it gives each class of
        being true, and the thing to compare with labels. `entropy` and the flows instead count
        how often argmax(η) changes, which says what the sliders can do and understates the doubt.

        Each pixel's own Gaussian is integrated on `n` Sobol points, rounded up to a power of two,
        so the result does not depend on the rotation.
        """
        rivals = self._held_rivals() if self._fade is None else self.rivals
        points = normal_points(self.n_classes - 1, n, rng)
        result = np.empty((len(rivals.winners), self.n_classes))

        def fill(part: slice) -> None:
            inside = rivals.span(slice(*np.searchsorted(rivals.pixels, (part.start, part.stop))))
            mean = self._held.means(np.arange(part.start, part.stop))
            with_dropped(inside, points, part.start, mean, result[part])

        in_parallel(fill, chunks(len(result)), "probabilities")
        return result.reshape(*self.shape, self.n_classes)

    def sparse_probabilities(self, *, n: int = 256, rng: Seed = 0) -> SparseProbabilities:
        """`probabilities` for the contested pixels and their rivals alone."""
        from scipy.sparse import csr_array

        rivals = self._held_rivals() if self._fade is None else self.rivals
        work = partial(expected_softmax, points=normal_points(self.n_classes - 1, n, rng))
        parts = in_parallel(work, rivals.spans(), "probabilities")
        classes, values = map(np.concatenate, zip(*parts, strict=True))
        starts = rivals.starts + np.arange(len(rivals.starts))
        starts = starts.astype(np.int32 if len(values) < 2**31 else np.int64)
        table = csr_array((values, classes, starts), (len(rivals.pixels), self.n_classes))
        return SparseProbabilities(self.shape, rivals.winners, rivals.pixels, table)

    def plausibility(self, z: Any) -> float:
        """The share of random samples that lie farther out than z: P(χ²_R ≥ ‖z‖²)."""
        square = np.sum(self.as_z(z) ** 2)
        return float(special.chdtrc(self.rank, square)) if square else 1.0

    # Edits

    def most_likely_factors(self, wanted: Mapping[Any, int | str]) -> Array:
        """The shortest z, (R,), under which each pixel of {pixel: class} takes its class.

        Minimises ‖z‖² subject to η[pixel, class] > η[pixel, k] for every other k. A class is
        an index or a name. Raises `ClickConflict` if no z will do.
        """
        return exact_clicks.most_likely_factors(self, wanted)

    def edit(
        self,
        clicks: Mapping[Any, int | str],
        z: Any = None,
        *,
        spacing: Any = None,
        regions: Sequence[Region] = (),
    ) -> posterior.Edit:
        """The segmentation after clicks {pixel: class}, starting from the factors `z`.

        The `Edit` holds the posterior mean: `.labels` (*S,), `.logits` (*S, C) and `.z` (R,).
        Every click is honoured. `spacing`, one length for each axis, is the grid's unless given.
        `uqlib.factors.edit.posterior.edit` has the formulas.
        """
        spacing = self.grid.units().spacing if spacing is None else spacing
        return posterior.edit(self, clicks, z, spacing=spacing, regions=regions)

    # Models from this one

    def rotated(self, matrix: Any, *, name: str = "custom") -> "FactorModel":
        """The same distribution with loadings Γ @ matrix, for an orthogonal matrix (R, R)."""
        matrix, model = as_orthogonal(matrix, self.rank, "matrix"), copy.copy(self)
        model._turn = matrix if self._turn is None else self._turn @ matrix
        model.rotation, model.rotation_name = self.rotation @ matrix, name
        return model

    def within(self, mask: Any, *, soft: float = 0) -> "FactorModel":
        """The same model inside `mask` (*S,), and fixed at its mean outside.

        Rotated, it gives sliders for that region alone, at a cost in proportion to the region.
        With `soft`, Γ and √Ψ fade to zero over that many pixels inside the region's edge.
        """
        if not 0 <= soft < math.inf:
            raise ValueError(f"soft must be a finite width of at least 0 pixels, got {soft!r}")
        raster = as_raster(mask, "mask", "mask")
        mask = as_mask(raster.array, self.shape)
        common_grid({"the model": self, "mask": raster})
        pixels = np.flatnonzero(mask)
        weights = np.ones(len(pixels))
        if soft and 0 < len(pixels) < mask.size:
            places = np.unravel_index(pixels, self.shape)
            box = mask[tuple(slice(max(axis.min() - 1, 0), axis.max() + 2) for axis in places)]
            weights = np.minimum(ndimage.distance_transform_edt(box)[box] / (soft + 1), 1)
        model = copy.copy(self)
        model._fade = pixels, weights * self._weights(pixels)
        return model

    def part(self, where: Where) -> "FactorModel":
        """The model of a box, or of flat indices in any shape. It lies nowhere: its grid is plain.

        >>> uq.FactorModel(np.zeros((6, 5, 3)), np.ones((6, 5, 3, 2))).part(np.s_[:4, 1:]).shape
        (4, 4)
        """
        pixels, model = self._pixels(where), copy.copy(self)
        model._turn, model._fade = None, None
        model.shape, model.grid = pixels.shape, Grid(pixels.shape)
        if isinstance(self._held, Rivals):
            model._held = self.rivals.take(pixels.ravel())
        else:
            mean, loadings, diag = self.rows(pixels)
            model._held = DenseArrays(mean, loadings, diag if self._has_diag() else None, -1)
        places = np.unravel_index(pixels, self.shape)
        model.image = None if self.image is None else self.image[places]
        model.labels = None if self.labels is None else self.labels[..., *places]
        return model

    def with_details(
        self,
        *,
        class_names: Sequence[str] | None = None,
        colors: Sequence[Any] | None = None,
        image: Any = None,
        labels: Any = None,
        grid: Grid | None = None,
    ) -> "FactorModel":
        """The same model with those details that are given replaced. All must lie on its grid."""
        model = copy.copy(self)
        model._describe(class_names, colors, image, labels, grid)
        return model

    def save(self, path: PathLike) -> None:
        """Write everything to one versioned .npz file, atomically; `uq.load` reads it."""
        arrays: dict[str, Any]
        if isinstance(self._held, Rivals):
            arrays = self.rivals.to_arrays()
        else:
            arrays = {name: self._dense(name) for name in ("mean", "loadings")}
            arrays["diag"] = self._dense("diag") if self._has_diag() else None
        arrays |= {"image": self.image, "labels": self.labels, "rotation": self.rotation}
        arrays["stored_rotations"] = np.array(list(self.stored_rotations.values()))
        FORMAT.save(
            path,
            arrays,
            grid=self.grid.to_json(),
            class_names=self.class_names,
            colors=self.colors,
            rotation_name=self.rotation_name,
            stored_names=list(self.stored_rotations),
            explained_variance=self.explained_variance,
        )


def _rasters(image: Any, labels: Any) -> tuple[Raster | None, Raster | None]:
    """Both are read before the draws, as their grid can say how those are laid out."""
    return (
        None if image is None else as_raster(image, "image", "image"),
        None if labels is None else as_raster(labels, "labels", "labels"),
    )


def restore(header: dict[str, Any], arrays: dict[str, Array]) -> FactorModel:
    """The model in a file of `FactorModel.save`."""
    model, grid = object.__new__(FactorModel), Grid(**header["grid"]) if "grid" in header else None
    if "mean" in arrays:
        dense = DenseArrays(arrays["mean"], arrays["loadings"], arrays.get("diag"), -1)
        model._hold(dense, dense.shape)
    else:
        shape, classes = tuple(header["grid"]["shape"]), len(header["class_names"])
        model._hold(Rivals.from_arrays(arrays, math.prod(shape), classes), shape)
    model._describe(header["class_names"], header["colors"], arrays.get("image"), None, grid)
    model.labels = arrays.get("labels")  # as they were stored, whatever is refused as input
    model.rotation = as_orthogonal(arrays["rotation"], model.rank, "rotation")
    model.rotation_name = header["rotation_name"]
    stored = zip(header["stored_names"], arrays["stored_rotations"], strict=True)
    model.stored_rotations = dict(stored)
    model.explained_variance = header["explained_variance"]
    return model


def check_model(model: Any) -> FactorModel:
    """`model` if it is one; otherwise say how to get one from what was passed."""
    if isinstance(model, FactorModel):
        return model
    if isinstance(getattr(model, "model", None), FactorModel):
        advice = "pass its .model"
    elif isinstance(model, str | os.PathLike):
        advice = "open the file with uq.load(path)"
    else:
        advice = (
            "build one with FactorModel(mean, loadings), or from sampled logits with "
            "FactorModel.from_samples(logits)"
        )
    raise ValueError(f"model must be a FactorModel, got {type(model).__name__}; {advice}")
