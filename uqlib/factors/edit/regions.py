"""What changes a segmentation besides z: the sliders of regions, and what clicks leave behind."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._checks import Array
from ..._chunks import chunks
from ..model import FactorModel


@dataclass(frozen=True, eq=False)
class Region:
    """A box with sliders of its own: `z` is for the network's factors turned by `rotation`."""

    box: tuple[slice, ...]
    rotation: Array = field(repr=False)
    z: Array

    def holds(self, pixels: Array, shape: tuple[int, ...]) -> Array:
        """Which of the flat indices `pixels` lie in the box."""
        places = zip(np.unravel_index(pixels, shape), self.box, strict=True)
        return np.all([(side.start <= at) & (at < side.stop) for at, side in places], axis=0)

    def turn(self, model: FactorModel) -> Array:
        """The matrix (R, R) that takes the loadings of `model` to those of these sliders."""
        return model.rotation.T @ self.rotation


@dataclass(frozen=True, eq=False)
class Residual:
    """Logits `values` (n, C) that are added at the sorted flat indices `pixels` (n,)."""

    pixels: Array
    values: Array

    @classmethod
    def of(cls, edit: Any, shape: tuple[int, ...]) -> "Residual":
        """The part of a `model.edit` that the factors do not express."""
        near = np.zeros(shape, bool)
        for window in edit.windows:
            near[window] = True
        pixels = np.flatnonzero(near)
        places = (np.unravel_index(pixels[part], shape) for part in chunks(len(pixels), 65536))
        return cls(pixels, np.concatenate([edit.residual(at).astype("f") for at in places]))

    def at(self, pixels: Array) -> Array:
        rows = np.searchsorted(self.pixels, pixels).clip(max=len(self.pixels) - 1)
        return self.values[rows] * (self.pixels[rows] == pixels)[:, None]


@dataclass(frozen=True)
class LocalEdits:
    """Edits add up in the logits: η = μ + Γz + Σ (in a region's box) ΓO z_region + residual."""

    regions: tuple[Region, ...] = ()
    residual: Residual | None = None

    def with_z(self, region: int, z: Array) -> "LocalEdits":
        regions = list(self.regions)
        regions[region] = replace(regions[region], z=z)
        return replace(self, regions=tuple(regions))

    def logits(self, model: FactorModel, z: Array, pixels: Array) -> Array:
        """η, (n, C), at the flat indices `pixels`."""
        mean, loadings = model.flat()
        logits = mean[pixels].astype(float)
        if z.any():
            logits += np.einsum("pkj,j->pk", loadings[pixels], z)
        for region in self.regions:
            inside = region.holds(pixels, model.shape)
            shift = region.turn(model) @ region.z
            logits[inside] += np.einsum("pkj,j->pk", loadings[pixels[inside]], shift)
        return logits if self.residual is None else logits + self.residual.at(pixels)

    def predict(self, model: FactorModel, z: Array) -> Array:
        """argmax η, (*S,)."""
        labels, touched = model.predict(z), np.zeros(model.shape, bool)
        for region in self.regions:
            touched[region.box] |= region.z.any()
        if self.residual is not None:
            touched.flat[self.residual.pixels] = True
        pixels = np.flatnonzero(touched)
        for part in chunks(len(pixels)):
            labels.flat[pixels[part]] = self.logits(model, z, pixels[part]).argmax(axis=1)
        return labels

    def shifted(self, model: FactorModel) -> FactorModel:
        """`model` with the regions' sliders moved into its mean."""
        if not any(region.z.any() for region in self.regions):
            return model
        shifted = copy.copy(model)
        shifted.mean = model.mean.copy()
        for region in self.regions:
            shift = (region.turn(model) @ region.z).astype(model.mean.dtype)
            shifted.mean[region.box] += model.loadings[region.box] @ shift
        shifted.mean.flags.writeable = False
        return shifted
