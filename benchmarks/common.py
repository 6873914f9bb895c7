"""What the benchmarks share. Run each from the repository root: `python -m benchmarks.NAME`."""

import statistics
import time
import tracemalloc

import numpy as np
from scipy import ndimage, special

import uqlib as uq


def once(work):
    """The result of `work()`, and its time in seconds."""
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def seconds(work, repeats: int = 5) -> float:
    """The median time of `work()`, after one call that pays for compilation."""
    work()
    return statistics.median(once(work)[1] for _ in range(repeats))


def peak_bytes(work) -> int:
    """The most memory that `work()` holds at once beyond its inputs, result included."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def simulated_model(shape, classes: int, rank: int = 10):
    """A simulated float32 prediction with smooth logits, uncertain almost everywhere."""
    rng = np.random.default_rng(0)
    coarse = rng.standard_normal((*(side // 8 + 2 for side in shape), classes, rank + 1), "f")
    for axis, side in enumerate(shape):
        coarse = np.take(coarse, np.arange(side) // 8, axis)
        coarse = ndimage.uniform_filter1d(coarse, 8, axis)
    return uq.FactorModel(3 * coarse[..., 0], 0.5 * coarse[..., 1:], class_axis=-1)


STREET = {  # the classes and colours of Cityscapes (Cordts et al. 2016)
    "road": "#804080", "sidewalk": "#f423e8", "building": "#464646", "wall": "#66669c",
    "fence": "#be9999", "pole": "#999999", "traffic light": "#faaa1e", "traffic sign": "#dcdc00",
    "vegetation": "#6b8e23", "terrain": "#98fb98", "sky": "#4682b4", "person": "#dc143c",
    "rider": "#ff0000", "car": "#00008e", "truck": "#000046", "bus": "#003c64",
    "train": "#005064", "motorcycle": "#0000e6", "bicycle": "#770b20",
}  # fmt: skip
STRIDE = 4  # street networks predict on a grid this much coarser than the image, and enlarge


def _smooth_noise(rng, shape, cell: float):
    """Noise of about unit size whose features are `cell` pixels wide."""
    knots = rng.standard_normal([int(side / cell) + 4 for side in shape], "f")
    return ndimage.zoom(knots, np.divide(shape, knots.shape), order=3)


def _street_labels(rng, shape):
    """Sky, house fronts, trees, a road in perspective, vehicles, people, and thin poles."""
    y, x = np.meshgrid(*(np.linspace(0, 1, side) for side in shape), indexing="ij")
    index = {name: k for k, name in enumerate(STREET)}
    labels = np.full(shape, index["building"])
    roofs = np.abs(x - 0.5) * 0.9 + rng.uniform(0, 0.12, 15)[(x * 14).astype(int)]
    labels[y < 0.42 - roofs] = index["sky"]
    labels[_smooth_noise(rng, shape, shape[0] / 6) + 0.3 * _smooth_noise(rng, shape, 4) > 0.7] = (
        index["vegetation"]
    )
    for name, width in (("terrain", 9), ("sidewalk", 2.6), ("road", 1.3)):
        labels[(y > 0.5) & (np.abs(x - 0.5) < 0.03 + width * (y - 0.5))] = index[name]
    things = {  # how many, and the width and height of the nearest as shares of the picture
        "wall": (2, 0.2, 0.1), "fence": (2, 0.2, 0.12), "train": (1, 0.2, 0.25),
        "bus": (1, 0.16, 0.3), "truck": (1, 0.14, 0.28), "car": (10, 0.15, 0.2),
        "motorcycle": (1, 0.04, 0.12), "bicycle": (3, 0.04, 0.11), "rider": (2, 0.025, 0.22),
        "person": (9, 0.025, 0.24), "pole": (14, 0.006, 0.6), "traffic sign": (6, 0.025, 0.05),
        "traffic light": (3, 0.015, 0.08),
    }  # fmt: skip
    for name, (count, width, height) in things.items():
        for near, centre in rng.uniform((0.2, 0), 1, (count, 2)):
            middle = 0.5 + near * (-0.3 if "traffic" in name else 0.22 - height / 2)
            across, up = (x - centre) / (near * width / 2), (y - middle) / (near * height / 2)
            labels[np.square(across**2) + np.square(up**2) < 1] = index[name]
    return labels


def street_model(shape=(1024, 2048), classes: int = 19, rank: int = 10, seed: int = 0):
    """A simulated float32 prediction for a street: sure inside objects, unsure at their borders.

    As in a network, mean and loadings are linear in one set of features: here the blurred classes
    and some smooth noise. Factors are global, and fall off in strength. A few patches are in doubt
    as a whole. With fewer than 19 `classes` some kinds of object share one.
    """
    rng, small = np.random.default_rng(seed), [-(-side // STRIDE) for side in shape]
    labels = _street_labels(rng, small) % classes
    present = np.float32(labels[..., None] == np.arange(classes))
    near, around = (ndimage.gaussian_filter(present, (s, s, 0)) for s in (1, 5))
    noise = np.stack([_smooth_noise(rng, small, small[0] / n) for n in (3, 5, 8, 12, 20, 30)], -1)
    doubt = special.expit(4 * _smooth_noise(rng, small, small[0] / 6) - 6)[..., None]
    alike = np.float32(rng.exponential(1.3, (classes, classes)).clip(0, 5) * (1 - np.eye(classes)))
    mean = (9 * near + 3 * around) * (1 - 0.7 * doubt) + near @ alike
    mean += noise @ rng.normal(0, 0.3, (6, classes)).astype("f")
    features = np.concatenate([near, 0.25 * noise, np.ones_like(doubt)], -1) * (1 + doubt)
    weights = rng.normal(0, 0.3, (classes + 7, classes, rank)) / np.arange(1, rank + 1) ** 0.7
    weights = np.float32(weights @ np.linalg.qr(rng.standard_normal((rank, rank)))[0])

    def enlarged(array):
        for axis in (1, 0):
            array = np.take(array, np.arange(shape[axis]) // STRIDE, axis)
            array = (array + np.take(array, np.arange(shape[axis]) - 2, axis, mode="clip")) / 2
            array = (array + np.take(array, np.arange(shape[axis]) + 1, axis, mode="clip")) / 2
        return array

    names, colors = (list(items)[:classes] for items in (STREET, STREET.values()))
    truth = labels[np.ix_(*(np.arange(side) // STRIDE for side in shape))]
    shades = np.linspace(60, 200, classes)[rng.permutation(classes)]
    return uq.FactorModel(
        enlarged(mean),
        np.tensordot(enlarged(features), weights, 1),
        class_axis=-1,
        **({"class_names": names, "colors": colors} if classes <= len(STREET) else {}),
        image=np.uint8((shades[truth] + rng.normal(0, 8, shape)).clip(0, 255)),
        labels=truth,
    )
