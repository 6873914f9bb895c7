"""Fit a warp under which a set of fields looks isotropic."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .. import io, rft
from .._checks import Array, Seed, as_finite, check_count, choose
from .._progress import progress_bar
from .._torch import AdamW, Device, as_input, seeded
from ..rft.geometry import with_mask
from ..rft.marginals import normal_scores
from ..rft.residuals import Residuals
from .losses import Critic, isotropy_loss, jacobian_penalty, out_of_grid_penalty, strain
from .transform import Warp
from .velocity import Velocity, lattice

Step = Callable[[], tuple[Tensor, float]]  # the loss to descend, and the figure to record
TIMES = (0.0, 0.25, 0.5, 0.75, 1.0)  # where the penalties look; also the RK4 steps in training
BATCH, CRITIC_STEPS = 32, 3
PENALTY_WEIGHT = 10  # of JD and OG, which are means here and sums in the paper
IMAGE_SCALES = (1e-6, 1e6)  # the critic and the encoder see images as they are, in float32


@torch.inference_mode(False)
@torch.enable_grad()
def fit_warp(
    fields: Any,
    *,
    loss: str = "isotropy",
    mask: Any = None,
    spacing: Any = None,
    target: Any = None,
    conditional: bool = False,
    steps: int | None = None,
    device: Device = "cpu",
    progress: bool = True,
    rng: Seed = 0,
) -> Warp:
    """Learn Φ so that null `fields` (N, *S), 2D or 3D, are equally smooth everywhere as F ∘ Φ.

    "isotropy" fits the fields' local gradient covariance directly, in 200 `steps`.
    "wasserstein" is algorithm 1 of Nazarovs et al. (2022), in 600: a WGAN-GP critic compares
    the warped fields, made Gaussian, with isotropic Gaussian fields of the same top curvature.
    It can compare them with `target` images (M, *S) instead, and if `conditional` the velocity
    also sees the image; together these turn threes into fours. Pixels that are missing in any field
    are left out.

    >>> uneven = uq.rft.example_deformation((16, 16))
    >>> fields = uq.rft.simulate_deformed(50, uneven, fwhm=4, rng=0)
    >>> uq.fit_warp(fields, steps=3).forward(fields).shape
    (50, 16, 16)
    """
    loss = choose(loss, ("isotropy", "wasserstein"), "loss")
    fields, mask, grid = with_mask(fields, "maps", "fields", mask)
    if len(shape := grid.shape) not in (2, 3) or min(shape) < 4:
        raise ValueError(
            f"fields must have shape (N, *S), 2D or 3D with sides of 4 or more, got {fields.shape}"
        )
    if loss == "isotropy" and (conditional or target is not None):
        raise ValueError("target and conditional need loss='wasserstein'")
    mask = mask & ~np.isnan(fields).any(axis=0)
    spacing = np.array(grid.units(spacing).spacing)
    spacing = spacing / spacing.max()  # only the ratios matter
    default_steps, rate = (200, 2e-2) if loss == "isotropy" else (600, 1e-3)
    losses = np.empty(check_count(default_steps if steps is None else steps, "steps"))

    with (
        seeded(rng, device) as generator,
        progress_bar(len(losses), "fitting the warp", progress) as advance,
    ):
        velocity = Velocity(shape, conditional=conditional).to(device)
        # The flow is smooth, so training follows it on a coarse lattice only.
        most = 14 if conditional else 22 if len(shape) == 2 else 9
        points = lattice([min(side, most) for side in shape]).to(device)
        if loss == "isotropy":
            step = _isotropy(velocity, points, fields, mask, spacing, progress)
        else:
            step = _wasserstein(
                velocity, points, fields, target, mask, spacing, rng=generator, progress=progress
            )
        momentum = 0.9 if loss == "isotropy" else 0.5
        optimiser = AdamW(velocity.parameters(), rate, betas=(momentum, 0.99), weight_decay=0)
        for index in range(len(losses)):
            optimiser.param_groups[0]["lr"] = rate * min((index + 1) / 20, 1 - index / len(losses))
            value, losses[index] = step()
            optimiser.zero_grad()
            value.backward(inputs=list(velocity.parameters()))
            optimiser.step()
            advance()
    return Warp(grid, velocity.eval(), losses)


def _penalties(path: Tensor) -> Tensor:
    return PENALTY_WEIGHT * (jacobian_penalty(path) + out_of_grid_penalty(path))


def _isotropy(
    velocity: Velocity, points: Tensor, fields: Array, mask: Array, spacing: Array, progress: bool
) -> Step:
    metric = rft.local_metric(fields, mask=mask, spacing=spacing, progress=progress)
    known = np.isfinite(metric.sum(axis=(-2, -1)))
    if not known.any():
        raise ValueError("mask must hold pixels with neighbours along every axis")
    metric = np.where(known[..., None, None], metric / np.nanmean(np.abs(metric)), 0)
    ndim, cells = mask.ndim, [side - 1 for side in points.shape[:-1]]
    channels = np.vstack([metric.reshape(known.size, -1).T, known.ravel()])  # averaged by cell
    pooled = functional.interpolate(
        as_input(channels, "fields", velocity).view(1, -1, *mask.shape), cells, mode="area"
    )[0].movedim(0, -1)
    weights, identity = pooled[..., -1], torch.eye(ndim).to(points)
    in_cells = (pooled[..., :-1] / weights[..., None].clamp(min=1e-9)).view(*cells, ndim, ndim)
    in_cells, weights = in_cells + 1e-3 * identity, weights / weights.sum()
    extent = as_input(spacing * (np.array(mask.shape) - 1), "spacing", velocity)

    def step() -> tuple[Tensor, float]:
        path = velocity.flow(points, [-t for t in TIMES], None, len(TIMES) - 1)
        value = isotropy_loss(path[-1, 0], in_cells, weights, extent)
        # Isotropy fixes the warp only up to a swirl; of those, prefer the one that moves least.
        effort = (path[-1] - points).square().mean()
        return value + 0.05 * effort + _penalties(path[1:]), value.item()

    return step


def _gaussian_pair(
    fields: Array, mask: Array, spacing: Array, rng: np.random.Generator, progress: bool
) -> tuple[Array, Array, float]:
    """The fields as normal scores, isotropic fields of equal L_D, and their FWHM in pixels."""
    residuals, mask = Residuals(fields, mask).unit()
    values, scores = residuals[:, mask], np.zeros(fields.shape)
    scores[:, mask] = normal_scores(np.sort(values, axis=None))(values)
    at_unit_fwhm = rft.lkc_from_fwhm(mask, fwhm=1, spacing=spacing)[-1]
    curvature = rft.lkc_from_residuals(scores, mask=mask, progress=progress)[-1]
    fwhm = (at_unit_fwhm / curvature) ** (1 / mask.ndim)
    n = max(min(2000, 2**24 // mask.size), len(fields))
    isotropic = rft.simulate(n, mask.shape, fwhm=fwhm, spacing=spacing, progress=progress, rng=rng)
    return scores, isotropic, fwhm / spacing.mean()


def _images(value: Any, name: str, shape: tuple[int, ...]) -> Array:
    images = as_finite(io.as_raster(value, "maps", name), name)
    if images.shape[1:] != shape:
        raise ValueError(f"{name} must hold images of shape {shape}, got {images.shape}")
    if not IMAGE_SCALES[0] < (size := float(np.abs(images).max())) < IMAGE_SCALES[1]:
        raise ValueError(f"{name} has values of size {size:g}; rescale the images to about 1")
    return images


def _wasserstein(
    velocity: Velocity,
    points: Tensor,
    fields: Array,
    target: Any,
    mask: Array,
    spacing: Array,
    *,
    rng: np.random.Generator,
    progress: bool,
) -> Step:
    stiffness = 0.2 if target is None else 1.0  # images could be matched by tearing them apart
    if target is None:
        fields, target, length = _gaussian_pair(fields, mask, spacing, rng, progress)
    else:
        fields, length = _images(np.where(mask, fields, 0), "fields", mask.shape), 1.0
        target = _images(target, "target", mask.shape)
    sources, targets = as_input(fields, "fields", velocity), as_input(target, "target", velocity)
    inside = as_input(mask, "mask", velocity)[None]
    critic = Critic(mask.shape, length).to(points.device)
    optimiser = AdamW(critic.parameters(), 1e-3, betas=(0.5, 0.99), weight_decay=0)
    pixels = lattice(mask.shape).to(points)
    smooth = "bicubic" if mask.ndim == 2 else "bilinear"

    def draw(stack: Tensor) -> Tensor:
        return stack[rng.integers(len(stack), size=BATCH)]

    def resample(maps: Tensor, moved: Tensor, mode: str = smooth) -> Tensor:
        linear = "bilinear" if mask.ndim == 2 else "trilinear"
        shift = (moved - points).movedim(-1, 1)
        shift = functional.interpolate(shift, mask.shape, mode=linear, align_corners=True)
        grid = (pixels + shift.movedim(1, -1)).flip(-1)  # grid_sample wants the last axis first
        batch = maps[:, None] if len(grid) > 1 else maps[None]  # one grid serves all as channels
        return functional.grid_sample(batch, grid, mode, "border", True).view(maps.shape)

    def step() -> tuple[Tensor, float]:
        maps = draw(sources)
        path = velocity.flow(points, TIMES, maps if velocity.conditional else None, len(TIMES) - 1)
        warped, moved = resample(maps, path[-1]), path[-1].detach()
        visible = resample(inside.expand(len(moved), *mask.shape), moved, "nearest")
        for _ in range(CRITIC_STEPS):
            fakes = warped.detach() if velocity.conditional else resample(draw(sources), moved)
            critic_loss, distance = critic.loss(fakes, draw(targets) * visible)
            optimiser.zero_grad()
            critic_loss.backward()
            optimiser.step()
        cost = stiffness * strain(path[-1]) + _penalties(path[1:])
        return cost - critic(warped).mean(), distance.item()

    return step
