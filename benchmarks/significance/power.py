"""Does a test find damage in the input, through a real network, against other scenes?

The images are real and the damage is simulated. Every test has α = 0.05 and 39 references. Its
null is that the map is one more from the references' source. References never come from the
tested image's own row of tiles or stretch of road, so the level is not true by construction.
Damage counts as found only if the marked region touches it.

`--choose` runs on data for choosing the defaults of `fit_novelty`, which the study never tests:
Landsat's training area and CamVid's validation frames.
"""

import argparse
import time

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import uqlib as uq
from benchmarks.data import networks, path
from benchmarks.figures import record
from benchmarks.significance import corruptions
from uqlib import datasets, nets

PARTS = {
    "power_landsat": {"minutes": 2, "arguments": "landsat"},
    "power_camvid": {"minutes": 2, "needs": ["camvid_ssn", "coco"], "arguments": "camvid"},
    "power_dinov2": {"minutes": 2, "needs": ["camvid", "coco", "dinov2"], "arguments": "dinov2"},
    "novelty_cost": {"minutes": 1, "arguments": "megapixel"},
}
REFERENCES, TILES_IN_A_ROW, REPEATS = 39, 13, 4
STRETCHES = 4  # of each drive
WAYS = {
    "": {"aligned": False},
    ", by the scan": {"aligned": False, "inference": "scan"},
    ", aligned": {"aligned": True},  # a camera in a car sees the road in the same place
}
DRIVES = {"day": "Seq05VD", "dusk": "0001TP"}


def novelty_maps(novelty, inputs):
    layers = novelty.by_layer(inputs)
    return {
        "Novelty": layers.mean(axis=1),
        "Novelty of the image alone": layers[:, 0],
        "Novelty of the last layer alone": layers[:, -1],
    }


def rate(maps, regions, parts, pool, pool_parts, way):
    """The share of maps that are marked in their region, against references from other parts."""
    found = []
    for part in np.unique(parts):
        others = np.flatnonzero(pool_parts != part)
        chosen = others[np.linspace(0, len(others) - 1, REFERENCES).round().astype(int)]
        reference = uq.fit_reference(pool[chosen], **WAYS[way])
        for index in np.flatnonzero(parts == part):
            found.append(reference.test(maps[index]).mask[regions[index]].any())
    return f"{100 * np.mean(found):.0f}"


def damaged(corrupt, inputs, labels, rng):
    pairs = [corrupt(image, truth, rng) for image, truth in zip(inputs, labels, strict=True)]
    return [np.stack(arrays) for arrays in zip(*pairs, strict=True)]


def tests_of(kinds, ways):
    """Each kind of map by its peak, and the three main kinds in the other ways too."""
    return [(kind, way) for kind in kinds for way in ([""] if "alone" in kind else ways)]


def landsat(options):
    rng, network = np.random.default_rng(0), nets.pretrained("landsat_unet")
    training, tiles = (datasets.landsat(split, tile=32) for split in ("train", "test"))
    training, inputs = training.inputs, tiles.inputs
    if options.choose:
        training, inputs = training[: -len(inputs)], training[-len(inputs) :]
    novelty = nets.fit_novelty(
        network, training, window=options.window, surround=options.surround, rng=0
    )
    with_dropout = nets.add_dropout(network, 0.1)

    def maps_of(images):
        return {
            "Predictive entropy": uq.uncertainty_maps(network, images, n=1).entropy,
            "Dropout variance": uq.uncertainty_maps(with_dropout, images, n=16, rng=rng).variance,
            **novelty_maps(novelty, images),
        }

    rows = np.arange(len(inputs)) // TILES_IN_A_ROW
    clean, anywhere = maps_of(inputs), np.ones(tiles.labels.shape, bool)
    other_day = maps_of(corruptions.BLACK + 1.2 * (inputs - corruptions.BLACK))
    cases = {"Clean": (clean, anywhere, rows), "Clean, 20% brighter": (other_day, anywhere, rows)}
    repeated = [np.concatenate([array] * REPEATS) for array in (inputs, tiles.labels, rows)]
    for name, corrupt in corruptions.LANDSAT.items():
        images, regions = damaged(corrupt, *repeated[:2], rng)
        cases[name.capitalize()] = maps_of(images), regions, repeated[2]
    table = [
        [kind + way, *(rate(m[kind], *rest, clean[kind], rows, way) for m, *rest in cases.values())]
        for kind, way in tests_of(clean, ["", ", by the scan"])
    ]
    record("power_landsat", ["Map", *cases], table, part="power_landsat", tolerance=6)


def drives(choose):
    """{drive: (inputs, labels)} in the order of time. The long drives give every second frame."""
    if choose:
        return {"validation": [array[::2] for array in networks.camvid("val")]}
    data, frames = np.load(path("camvid")), networks.camvid("test")
    names, found = data["name"][data["split"] == "test"], {}
    for drive, prefix in DRIVES.items():
        chosen = [index for index in names.argsort() if names[index].startswith(prefix)]
        found[drive] = [array[chosen[:: 2 if drive == "day" else 1]] for array in frames]
    return found


def streets(name, network, options, other_maps=lambda images: {}):
    rng = np.random.default_rng(0)
    training = networks.camvid("train")[0][::6]
    novelty = nets.fit_novelty(
        network, training, window=options.window, surround=options.surround, rng=0
    )
    paste = corruptions.foreign_object("choose" if options.choose else "test")
    clean, pasted, regions, parts = {}, {}, {}, {}
    for drive, (inputs, labels) in drives(options.choose).items():
        images, regions[drive] = damaged(paste, inputs, labels, rng)
        for maps, batch in ((clean, inputs), (pasted, images)):
            maps[drive] = other_maps(batch) | novelty_maps(novelty, batch)
        stretches = np.arange(len(inputs)) * (STRETCHES + options.choose) // len(inputs)
        parts[drive] = np.char.add(drive, stretches.astype(str))

    def cell(kind, way, tested, source):
        rest = parts[tested], clean[source][kind], parts[source], way
        false_alarms = rate(clean[tested][kind], np.ones_like(regions[tested]), *rest)
        return f"{rate(pasted[tested][kind], regions[tested], *rest)} ({false_alarms})"

    pairs = sorted(((a, b) for a in clean for b in clean), key=lambda pair: pair[0] != pair[1])
    kinds = list(clean[drive])
    table = [
        [kind + way, *(cell(kind, way, *pair) for pair in pairs)]
        for kind, way in tests_of(kinds, ["", ", aligned"])
    ]
    header = ["Map", *(f"{a} against {b}".capitalize() for a, b in pairs)]
    record(name, header, table, part=name, tolerance=15)
    for kind in kinds if len(clean) > 1 else []:
        maps = np.concatenate([clean[drive][kind] for drive in clean])
        groups = [drive for drive in clean for _ in parts[drive]]
        print(f"check_reference on {kind}:", uq.check_reference(maps, groups, aligned=False))


def camvid(options):
    network = networks.trained("camvid")

    @torch.no_grad()
    def sampled_maps(images):
        entropy, variance = [], []
        for image in torch.from_numpy(images):
            p = network(image[None]).sample(8)[0].softmax(dim=1)
            entropy.append(torch.special.entr(mean := p.mean(dim=0)).sum(dim=0))
            variance.append((p - mean).square().mean(dim=0).sum(dim=0))
        return {"Predictive entropy": np.stack(entropy), "Variance": np.stack(variance)}

    torch.manual_seed(0)
    streets("power_camvid", network, options, sampled_maps)


class Dinov2(nn.Module):
    """The pretrained backbone with no head, on 9×12 patches of a CamVid input."""

    def __init__(self):
        from transformers import AutoModel

        super().__init__()
        self.backbone = AutoModel.from_pretrained("facebook/dinov2-small")

    def forward(self, inputs):
        colours = functional.interpolate(((inputs + 2.4) / 4) ** 2, (126, 168), mode="bilinear")
        return self.backbone((colours - 0.45) / 0.225)


def dinov2(options):
    streets("power_dinov2", Dinov2(), options)


def megapixel(options):
    """What novelty costs on 384 features at each of 1024×1024 pixels of a simulated image."""
    import resource

    def peak_gib():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts KiB

    network = nn.Sequential(nn.Conv2d(3, 384, 1), nn.ReLU(inplace=True), nn.Conv2d(384, 2, 1))
    image = np.random.default_rng(0).normal(size=(1, 3, 1024, 1024))
    novelty = nets.fit_novelty(network, image[..., :128, :128], rng=0)
    nets.sample_outputs(network, image, n=1)
    alone, start = peak_gib(), time.process_time()
    novelty(image)
    cells = f"{time.process_time() - start:.0f} s", f"{peak_gib():.2f} GiB", f"{alone:.2f} GiB"
    header = ["Features", "CPU time", "Peak memory", "That of the network alone"]
    tolerance = {"CPU time": "x2", "*": "x1.3"}
    rows = [["384 at 1024×1024 pixels", *cells]]
    record("novelty_cost", header, rows, part="novelty_cost", tolerance=tolerance)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (landsat, camvid, dinov2, megapixel)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=studies)
    parser.add_argument("--choose", action="store_true")
    parser.add_argument("--window", type=int)
    parser.add_argument("--surround", type=float, default=0.5)
    arguments = parser.parse_args()
    studies[arguments.study](arguments)
