"""The low-rank Gaussian over logits, read as a factor model."""

import copy
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import ndimage, special

from .._checks import Array, Seed, as_finite, as_mask, check_count, warn
from .._chunks import chunks
from ..io import as_raster
from ..io.archive import save_archive
from ..io.storage import PathLike
from . import _inputs
from ._fast.parallel import in_parallel
from ._fast.pixels import predict_labels
from .edit import clicks
from .edit.posterior import edit
from .fit.features import from_features
from .fit.samples import from_samples
from .softmax import probabilities


class FactorModel:
    """Logits η = μ + Γz + √Ψ ε, with z ~ N(0, I_R) and ε ~ N(0, I) (Nussbaum et al. 2022, eq. 1).

    For an image of shape S (1D, 2D or 3D), C classes and rank R, `mean` μ is (*S, C), `loadings`
    Γ is (*S, C, R) and `diag` holds the variances Ψ, (*S, C), or is None for none. Pass
    `class_axis=0` for channel-first arrays, (C, *S) and (C, *S, R). With C = 1 the logit is that
    of class 1 and class 0 gets the constant 0, so the model has two classes.

    `class_names`, `colors` (hex, names or RGB), `image` ((*S,) or (*S, bands)) and `labels`
    ((*S,) or (raters, *S)) are optional, and go with the model into figures and files.
    The arrays are read-only copies: float64 if an input needs that, else float32.
    """

    rotation: Array  # (R, R): these loadings are the network's @ rotation
    rotation_name: str
    stored_rotations: dict[str, Array]  # matrices for the network's loadings, from a file
    explained_variance: float | None  # set by `from_samples`
    _region: Array | None = None  # set by `within`: the flat indices of the pixels that vary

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
    ) -> None:
        self.mean, self.loadings, self.diag = _inputs.parameters(mean, loadings, diag, class_axis)
        self.shape: tuple[int, ...] = self.mean.shape[:-1]
        self.n_classes: int = self.mean.shape[-1]
        self.rank: int = self.loadings.shape[-1]
        self.class_names = _inputs.class_names(class_names, self.n_classes)
        self.colors = _inputs.colors(colors, self.n_classes)
        self.image = _inputs.image(image, self.shape)
        self.labels = _inputs.labels(labels, self.shape)
        self.rotation, self.stored_rotations = np.eye(self.rank), {}
        self.rotation_name, self.explained_variance = "unrotated", None

    def __repr__(self) -> str:
        return (
            f"FactorModel(shape={self.shape}, classes={self.n_classes}, rank={self.rank}, "
            f"rotation={self.rotation_name!r})"
        )

    @classmethod
    def from_torch(
        cls, distribution: Any, *, shape: Sequence[int], **details: Any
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
        if len(shape) > 2 and 4 * shape[-1] <= min(shape[:-1]):
            warn(f"shape {tuple(shape)} looks channel-last, but it is read as (C, *S)")
        mean, diag = distribution.loc.reshape(*shape), distribution.cov_diag.reshape(*shape)
        return cls(mean, distribution.cov_factor.reshape(*shape, -1), diag, class_axis=0, **details)

    # Each of these has a file of its own.
    from_samples = classmethod(from_samples)
    from_features = classmethod(from_features)
    probabilities = probabilities
    edit = edit

    def flat(self) -> tuple[Array, Array]:
        """Mean (P, C) and loadings (P, C, R), with the P pixels along one axis."""
        flat_mean = self.mean.reshape(-1, self.n_classes)
        return flat_mean, self.loadings.reshape(*flat_mean.shape, self.rank)

    def varying_pixels(self) -> Array:
        """The flat indices of all pixels, or after `within` of those in its region, ascending."""
        return np.arange(math.prod(self.shape)) if self._region is None else self._region.copy()

    def _factors(self, z: Any) -> Array:
        z = np.zeros(self.rank) if z is None else as_finite(z, "z").astype(float)
        if z.shape != (self.rank,):
            raise ValueError(f"z must have shape ({self.rank},), one value a factor, got {z.shape}")
        return z

    def logits(self, z: Any = None) -> Array:
        """μ + Γz, (*S, C)."""
        return self.mean + np.einsum("...j,j->...", self.loadings, self._factors(z))

    def predict(self, z: Any = None) -> Array:
        """Labels argmax(μ + Γz), (*S,); the mean prediction without z. Ties: the lowest class."""
        (mean, loadings), z = self.flat(), self._factors(z)
        labels = np.empty(len(mean), np.int64)
        in_parallel(
            lambda part: predict_labels(mean[part], loadings[part], z, labels[part]),
            chunks(len(mean), 16384),
        )
        return labels.reshape(self.shape)

    def sample(
        self, n: int, *, diagonal: bool = True, temperature: float = 1.0, rng: Seed = None
    ) -> Array:
        """Labels (n, *S) of η = μ + temperature · (Γz + √Ψ ε); `diagonal=False` leaves out ε."""
        if not 0 <= temperature < math.inf:
            raise ValueError(f"temperature must be finite and at least 0, got {temperature!r}")
        rng = np.random.default_rng(rng)
        factors = temperature * rng.standard_normal((check_count(n, "n", 0), self.rank))
        labels = np.empty((n, *self.shape), np.int64)
        for index, z in enumerate(factors):
            if diagonal and self.diag is not None:
                noise = temperature * np.sqrt(self.diag) * rng.standard_normal(self.mean.shape)
                labels[index] = (self.logits(z) + noise).argmax(axis=-1)
            else:
                labels[index] = self.predict(z)
        return labels

    def plausibility(self, z: Any) -> float:
        """The share of random samples that lie farther out than z: P(χ²_R ≥ ‖z‖²)."""
        return float(special.chdtrc(self.rank, np.sum(self._factors(z) ** 2)))

    def most_likely_factors(self, wanted: Mapping[Any, int | str]) -> Array:
        """The shortest z, (R,), under which each pixel of {pixel: class} takes its class.

        Minimises ‖z‖² subject to η[pixel, class] > η[pixel, k] for every other k. A class is
        an index or a name. Raises `ClickConflict` if no z will do.
        """
        return clicks.most_likely_factors(self, wanted)

    def rotated(self, matrix: Any, *, name: str = "custom") -> "FactorModel":
        """The same distribution with loadings Γ @ matrix, for an orthogonal matrix (R, R)."""
        matrix = _inputs.orthogonal(matrix, self.rank, "matrix")
        model, loadings = copy.copy(self), self.flat()[1]
        turned, region = np.zeros(loadings.shape, loadings.dtype), self._region

        def turn(part: slice) -> None:
            # One small product a pixel: for a large one, BLAS would start threads beside ours.
            if region is None:  # straight into place
                np.matmul(loadings[part], matrix.astype(loadings.dtype), out=turned[part])
            else:
                turned[region[part]] = loadings[region[part]] @ matrix

        count = len(loadings if region is None else region)
        in_parallel(turn, chunks(count, max(1, 2**21 // loadings[0].size)))
        model.loadings = _frozen(turned, self.loadings.shape)
        model.rotation, model.rotation_name = self.rotation @ matrix, name
        return model

    def within(self, mask: Any, *, soft: float = 0) -> "FactorModel":
        """The same model inside `mask` (*S,), and fixed at its mean outside.

        Rotated, it gives sliders for that region alone, at a cost in proportion to the region.
        With `soft`, Γ and √Ψ fade to zero over that many pixels inside the region's edge.
        """
        if not 0 <= soft < math.inf:
            raise ValueError(f"soft must be a finite width of at least 0 pixels, got {soft!r}")
        mask = as_mask(as_raster(mask, "mask", "mask").array, self.shape)
        pixels = np.flatnonzero(mask)
        weights = np.ones(len(pixels))
        if soft and 0 < len(pixels) < mask.size:
            places = np.unravel_index(pixels, self.shape)
            box = mask[tuple(slice(max(axis.min() - 1, 0), axis.max() + 2) for axis in places)]
            weights = np.minimum(ndimage.distance_transform_edt(box)[box] / (soft + 1), 1)

        def faded(array: Array, power: int) -> Array:
            rows = array.reshape(mask.size, -1)
            kept = np.zeros(rows.shape, rows.dtype)  # pages that stay zero take no memory
            for part in chunks(len(pixels)):
                kept[pixels[part]] = rows[pixels[part]] * weights[part, None] ** power
            return _frozen(kept, array.shape)

        model = copy.copy(self)
        model.loadings, model._region = faded(self.loadings, 1), pixels
        model.diag = None if self.diag is None else faded(self.diag, 2)
        return model

    def save(self, path: PathLike) -> None:
        """Write everything to one versioned .npz file, atomically; `uq.load` reads it."""
        fields = ("mean", "loadings", "diag", "image", "labels", "rotation")
        arrays = {field: getattr(self, field) for field in fields}
        arrays["stored_rotations"] = np.array(list(self.stored_rotations.values()))
        save_archive(
            path,
            "factor-model",
            arrays,
            class_names=self.class_names,
            colors=self.colors,
            rotation_name=self.rotation_name,
            stored_names=list(self.stored_rotations),
            explained_variance=self.explained_variance,
        )


def _frozen(array: Array, shape: tuple[int, ...]) -> Array:
    array.flags.writeable = False
    return array.reshape(shape)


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


def restore(header: dict[str, Any], arrays: dict[str, Array]) -> FactorModel:
    """The model in a file of `FactorModel.save`."""
    extras: dict[str, Any] = {key: arrays.get(key) for key in ("diag", "image", "labels")}
    extras |= {key: header[key] for key in ("class_names", "colors")}
    model = FactorModel(arrays["mean"], arrays["loadings"], class_axis=-1, **extras)
    model.rotation = _inputs.orthogonal(arrays["rotation"], model.rank, "rotation")
    model.rotation_name = header["rotation_name"]
    stored = zip(header["stored_names"], arrays["stored_rotations"], strict=True)
    model.stored_rotations = dict(stored)
    model.explained_variance = header["explained_variance"]
    return model
