"""The small data sets in `data/`. Their sources and licences are in `data/README.md`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from ._checks import Array, Seed, choose
from .io.formats.npy import read_npz

if TYPE_CHECKING:
    from .factors import FactorModel

LAND_CLASSES = ("developed", "farmland", "herbaceous", "shrubland", "forest", "water", "sediment")
LAND_COLORS = ("#d55e00", "#cc79a7", "#f0e442", "#56b4e9", "#007a59", "#2a52e8", "#ffffff")
NODULE_CLASSES = ("background", "nodule")
NODULE_COLORS = ("#0072b2", "#e69f00")
_HELD_OUT_ROWS = 128


def path(name: str) -> Path:
    """Where a shipped file is: inside an installed package, or beside a checked-out one."""
    package = Path(__file__).parent
    return (package / "data" if (package / "data").is_dir() else package.parent / "data") / name


def _is_test(split: str) -> bool:
    return choose(split, ("train", "test"), "split") == "test"


@dataclass(frozen=True)
class Images:
    """N images: `inputs` (N, channels, *S) for a network, `pictures` to look at, and `labels`."""

    inputs: Array
    pictures: Array
    labels: Array
    patients: Array | None = None  # images of one patient are not independent

    def __len__(self) -> int:
        return len(self.inputs)


def landsat(split: str = "test", *, tile: int | None = 128) -> Images:
    """A real Landsat 7 scene of Raleigh: five bands, and a coarse map of `LAND_CLASSES`.

    "test" is the southern 128 rows, which no shipped network saw. The area is cut into
    non-overlapping squares of side `tile`, row by row; None leaves it whole.
    """
    scene = read_npz(path("landsat.npz"))
    strip = slice(-_HELD_OUT_ROWS, None) if _is_test(split) else slice(-_HELD_OUT_ROWS)
    bands, labels = scene["bands"][strip].astype(np.float32), scene["labels"][strip]
    inputs = (bands - 70) / 25
    pictures = np.clip((bands[..., [2, 1, 0]] - (28, 38, 56)) / (110, 95, 85), 0, 1) ** 0.7

    def cut(array: Array) -> Array:
        if tile is None:
            return array[None]
        if not 0 < tile <= min(labels.shape):
            raise ValueError(f"tile must be 1 to {min(labels.shape)}, got {tile}")
        rows, cols = (range(0, side - tile + 1, tile) for side in labels.shape)
        return np.stack([array[r : r + tile, c : c + tile] for r in rows for c in cols])

    return Images(np.moveaxis(cut(inputs), -1, 1), cut(pictures), cut(labels))


def nodules(split: str = "test") -> Images:
    """Lung nodules, 48×48: four radiologists' real outlines (N, 4, 48, 48), simulated images.

    An empty outline means that a reader marked no nodule there. Splits share no patient.
    """
    data = read_npz(path("nodules.npz"))
    chosen = (data["patient"] % 5 == 0) == _is_test(split)
    patients = data["patient"][chosen]
    pictures = data["simulated_images"][chosen] / np.float32(255)
    return Images((pictures[:, None] - 0.3) / 0.2, pictures, data["outlines"][chosen], patients)


def _predictions(
    name: str, images: Images, names: tuple[str, ...], colors: tuple[str, ...], count: int | None
) -> "list[FactorModel]":
    from .nets import pretrained

    network = pretrained(name).double()  # float32 rounding differs between machines
    return [
        network.predict(
            images.inputs[index],
            image=images.pictures[index],
            labels=images.labels[index],
            class_names=names,
            colors=colors,
        )
        for index in range(len(images))[:count]
    ]


def landsat_predictions(count: int | None = None, *, tile: int = 128) -> "list[FactorModel]":
    """The shipped SSN's predictions for the first `count` held-out Landsat tiles."""
    return _predictions("landsat_ssn", landsat(tile=tile), LAND_CLASSES, LAND_COLORS, count)


def nodule_predictions(count: int | None = None) -> "list[FactorModel]":
    """The shipped SSN's predictions for the first `count` held-out (simulated) nodule images."""
    return _predictions("nodule_ssn", nodules(), NODULE_CLASSES, NODULE_COLORS, count)


def digits(digit: int, split: str = "test") -> Array:
    """MNIST threes or fours, (N, 28, 28) in [0, 1]: 400 of each to train on and 100 to test."""
    images = read_npz(path("digits.npz"))[choose(digit, ("3", "4"), "digit")] / np.float32(255)
    return images[400:] if _is_test(split) else images[:400]


def faces(split: str = "test") -> Images:
    """ORL faces (AT&T Laboratories Cambridge), 37×30, labelled by person. Splits share no one."""
    data = read_npz(path("faces.npz"))
    chosen = (data["person"] > 28) == _is_test(split)
    pictures = data["images"][chosen] / np.float32(255)
    return Images(pictures[:, None], pictures, data["person"][chosen])


def depth_inputs(pictures: Array) -> Array:
    """RGB pictures (N, H, W, 3) in [0, 1] as the depth network's input: colours, and the row."""
    rows = np.broadcast_to(np.linspace(-1, 1, pictures.shape[1])[:, None], pictures.shape[:3])
    colours = np.moveaxis((pictures - 0.5) / 0.25, -1, 1)
    return np.concatenate([colours, rows[:, None]], axis=1).astype(np.float32)


def motorcycle() -> Images:
    """Middlebury's motorcycle scene. Its label is the standardised disparity, NaN if unknown."""
    scene = read_npz(path("motorcycle.npz"))
    pictures, disparity = scene["image"][None] / np.float32(255), scene["disparity"]
    standardised = (disparity - np.nanmean(disparity)) / np.nanstd(disparity)
    return Images(depth_inputs(pictures), pictures, standardised[None])


def photograph() -> tuple[Array, Array]:
    """The motorcycle at full size, (500, 741, 3) in 8 bits, and its features (54, 80, 64).

    They are the leading principal components of DINOv2-small's patch tokens, in arbitrary units.
    """
    scene = read_npz(path("photograph.npz"))
    return scene["image"], scene["features"].astype(np.float32)


def sam_masks() -> tuple[tuple[int, int], Array, Array]:
    """A click (row, column) on the `photograph`, and SAM 2.1's answer to it.

    That is the logits of three masks, (3, 500, 741), and the IoU that SAM expects of each, (3,).
    """
    answer = read_npz(path("sam_masks.npz"))
    zoom = np.divide((3, *photograph()[0].shape[:2]), answer["logits"].shape)
    logits = answer["logits"].astype(np.float32)
    logits = ndimage.zoom(logits, zoom, order=1, mode="nearest", grid_mode=True)
    return tuple(answer["click"].tolist()), logits, answer["ratings"]


def brain() -> tuple[Array, Array, Array]:
    """The ICBM152 T1 template at 5 mm, its brain mask, and the region of simulated atrophy."""
    volume = read_npz(path("brain.npz"))
    return volume["t1"] / np.float32(255), volume["mask"], volume["region"]


def simulated_scans(n: int, *, atrophy: float = 0.0, rng: Seed = None) -> Images:
    """Three simulated yearly scans of each of `n` people, made from the `brain` template.

    In the region, tissue fades by about the fraction `atrophy` a year. The inputs are the
    second scan and five times its change since the first; the label is the third scan.
    """
    rng = np.random.default_rng(rng)
    template, mask, region = brain()
    size = (n, *template.shape)
    anatomy = ndimage.gaussian_filter(rng.standard_normal(size, np.float32), (0, 2, 2, 2))
    person = template * (1 + anatomy)
    yearly_loss = 0.01 * mask + atrophy * rng.uniform(0.5, 1.5, (n, 1, 1, 1)) * region
    first, second, third = (
        (person * (1 - year * yearly_loss) + rng.normal(0, 0.02, size)).astype(np.float32)
        for year in range(3)
    )
    return Images(np.stack([second, 5 * (second - first)], axis=1), second, third)
