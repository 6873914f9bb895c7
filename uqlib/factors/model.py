"""The low-rank Gaussian over logits, read as a factor model."""

import copy
import math
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import ndimage, special

from .._checks import Array, Seed, as_finite, as_mask, choose
from ..io import Archive, Grid, Members, PathLike, Raster, as_raster, common_grid
from .compact.dense import DenseArrays
from .compact.draws import Draws
from .compact.parameters import Parameters, Where
from .compact.rivals import Rivals
from .compact.softmax import SparseProbabilities, dense_softmax, sparse_softmax
from .edit import clicks as exact_clicks
from .edit import posterior
from .edit.regions import Region
from .fit.details import as_class_names, as_colors, as_image, as_labels, as_orthogonal
from .fit.features import fit_features
from .fit.samples import choose_rank, fit_logits, fit_probabilities

FORMAT = Archive("factor-model", 2)  # 2 adds the grid, and rivals in place of dense arrays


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
        self._parameters, self.shape, self.grid = Parameters(held, shape), shape, Grid(shape)
        self.n_classes, self.rank = held.n_classes, held.rank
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
        rank, model = choose_rank(rank, members.count), object.__new__(cls)
        if is_softmax:
            held, model.explained_variance = fit_probabilities(members, rank, progress)
        else:
            is_told = class_axis is not None or members.grid.spacing is not None
            held, model.explained_variance = fit_logits(members, rank, not is_told, progress)
        model._hold(held, members.grid.shape)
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
        model = object.__new__(cls)
        model._hold(fit_probabilities(members, 0, progress=True)[0], members.grid.shape)
        model._describe(class_names, colors, *like, members.grid)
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

        The regression (Rasmussen & Williams 2006, ch. 2) has a Gaussian posterior over its weights,
        in which labels have `noise` times the prior's variance. The factors are the `rank`
        directions of it that move the probabilities most; there are at most (F + 1)(C − 1).

        What resembles no point goes to the `background`: by default the class of that name, or
        class 0 of two unnamed ones. The other classes then have labels of 0 and 1 and an intercept,
        and win from about halfway between their fit at the other points and at their own. Any
        other class that no point shows is never predicted.

        The grid G may be coarser than the picture, as a ViT's patches are. The model is then
        enlarged linearly to `shape`, by default that of `image`, and `points` are pixels of that.
        Classes are indices or names; without `class_names`, names count in order of appearance.
        A point can be outvoted by others with similar features; `edit` honours every click.

        >>> features = np.eye(3)[[0, 0, 1, 1, 2, 2]]  # three surfaces, of which two get a point
        >>> model = uq.FactorModel.from_features(features, {0: "cat", 2: "room"}, background="room")
        >>> [model.class_names[k] for k in model.predict()]
        ['cat', 'cat', 'room', 'room', 'room', 'room']
        """
        image, labels = _rasters(image, labels)
        if shape is None and image is not None:
            shape = image.shape[: np.ndim(features) - 1]
        mean, loadings, names = fit_features(
            features, points, background, rank, noise, shape, class_names, progress
        )
        model = cls(mean, loadings, class_axis=-1)
        model._describe(names, colors, image, labels, None)
        return model

    # The parameters: all, some pixels, or what is in doubt

    @property
    def mean(self) -> Array:
        """μ, (*S, C)."""
        return self._parameters.mean

    @property
    def loadings(self) -> Array:
        """Γ, (*S, C, R)."""
        return self._parameters.loadings

    @property
    def diag(self) -> Array | None:
        """Ψ, (*S, C), or None if none was given."""
        return self._parameters.diag

    def flat(self) -> tuple[Array, Array]:
        """Mean (P, C) and loadings (P, C, R), with the P pixels along one axis."""
        flat_mean = self.mean.reshape(-1, self.n_classes)
        return flat_mean, self.loadings.reshape(*flat_mean.shape, self.rank)

    def rows(self, where: Where | None = None) -> tuple[Array, Array, Array]:
        """Copies of μ (..., C), Γ (..., C, R) and Ψ (..., C) in a box, or at flat indices."""
        return self._parameters.rows(self._parameters.pixels(where))

    @property
    def rivals(self) -> Rivals:
        """Each pixel's winner, and the classes that contest it."""
        return self._parameters.rivals

    @property
    def varying_rivals(self) -> Rivals:
        """`rivals`, but after `within` only those of its region."""
        return self._parameters.varying_rivals

    def varying_pixels(self) -> Array:
        """The flat indices of the pixels that may have loadings, ascending."""
        return self._parameters.varying_pixels()

    # Predictions

    def as_z(self, z: Any) -> Array:
        """A value for each factor, (R,); zeros for None."""
        z = np.zeros(self.rank) if z is None else as_finite(z, "z").astype(float)
        if z.shape != (self.rank,):
            raise ValueError(f"z must have shape ({self.rank},), one value a factor, got {z.shape}")
        return z

    def logits(self, z: Any = None, where: Where | None = None) -> Array:
        """μ + Γz, (*S, C), or only in a box or at flat indices."""
        return self._parameters.logits(self.as_z(z), self._parameters.pixels(where))

    def predict(self, z: Any = None) -> Array:
        """Labels argmax(μ + Γz), (*S,); the mean prediction without z. Ties: the lowest class."""
        return self._parameters.labels(self.as_z(z)).astype(np.int64).reshape(self.shape)

    def sample(
        self, n: int, *, diagonal: bool = True, temperature: float = 1.0, rng: Seed = None
    ) -> Array:
        """Labels (n, *S) of η = μ + temperature · (Γz + √Ψ ε); `diagonal=False` leaves out ε."""
        draws = Draws(self._parameters, n, diagonal, temperature, rng)
        return draws.labels().reshape(n, *self.shape)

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
        return Draws(self._parameters, n, diagonal, temperature, rng).areas(stop)

    def probabilities(self, *, n: int = 256, rng: Seed = 0) -> Array:
        """The expected softmax E[softmax(μ + Γz + √Ψ ε)], (*S, C).

        An SSN draws a label from softmax(η), so this is the chance that it gives each class of
        being true, and the thing to compare with labels. `entropy` and the flows instead count
        how often argmax(η) changes, which says what the sliders can do and understates the doubt.

        Each pixel's own Gaussian is integrated on `n` Sobol points, rounded up to a power of two,
        so the result does not depend on the rotation. Where many classes contend, the default
        is off by up to a few thousandths; `n=4096` brings that below 10⁻³.
        """
        return dense_softmax(self._parameters, n, rng)

    def sparse_probabilities(self, *, n: int = 256, rng: Seed = 0) -> SparseProbabilities:
        """`probabilities` for the contested pixels and their rivals alone."""
        return sparse_softmax(self._parameters, n, rng)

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

        Each click i adds local factors of its own, the bumps φᵢ, to the model:

            η(p) = μ(p) + Γ(p) z′ + Σᵢ φᵢ(p) wᵢ,    z′ ~ N(z, t²I),  wᵢ ~ N(0, t²I).

        A click says that η[pixel, class] > η[pixel, k] for every other k, and the `Edit` holds the
        posterior mean: `.labels` (*S,), `.logits` (*S, C) and `.z` (R,). Where a factor explains a
        click, its whole region follows; otherwise the change stays near the click. Every click is
        honoured, and their order does not matter. A class is an index or a name. `spacing`, a
        length for each axis, is the grid's unless given. The sliders of `regions` count as μ.

        The temperature t is 1, unless every click lies by a border and was only narrowly wrong.
        Then the prediction is evidently close, and t shrinks so that the border does not overshoot.

        >>> model = uq.FactorModel(mean=-np.ones((4, 1)), loadings=[[[2]], [[2]], [[0]], [[2]]])
        >>> model.edit({0: 1}).labels
        array([1, 1, 0, 1])
        """
        spacing = self.grid.units().spacing if spacing is None else spacing
        return posterior.edit(self, clicks, z, spacing, regions)

    # Models from this one

    def rotated(self, matrix: Any, *, name: str = "custom") -> "FactorModel":
        """The same distribution with loadings Γ @ matrix, for an orthogonal matrix (R, R)."""
        matrix, model = as_orthogonal(matrix, self.rank, "matrix"), copy.copy(self)
        model._parameters = self._parameters.turned(matrix)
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
        model._parameters = self._parameters.faded(pixels, weights)
        return model

    def part(self, where: Where) -> "FactorModel":
        """The model of a box, or of flat indices in any shape. It lies nowhere: its grid is plain.

        >>> uq.FactorModel(np.zeros((6, 5, 3)), np.ones((6, 5, 3, 2))).part(np.s_[:4, 1:]).shape
        (4, 4)
        """
        pixels, model = self._parameters.pixels(where), copy.copy(self)
        model._parameters = self._parameters.part(pixels)
        model.shape, model.grid = pixels.shape, Grid(pixels.shape)
        places: Any = np.unravel_index(pixels, self.shape)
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
        arrays = self._parameters.to_arrays()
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
