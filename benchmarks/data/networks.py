"""The LIDC and CamVid data of the paper benchmark, and the training of an SSN on each."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

import uqlib as uq
from benchmarks.data.sources import TRAINED, path
from uqlib import nets

VOID = 11  # CamVid's label for pixels of no class


def lidc(split: str, side: int = 48):
    """Central crops: inputs (N, 1, side, side) and four outlines (N, 4, side, side)."""
    data = np.load(path("lidc"))
    chosen = (data["patient"] % 5 == 0) == (split == "test")
    centre = slice((71 - side) // 2, (71 - side) // 2 + side)
    hounsfield = data["images"][chosen, None, centre, centre].clip(-1100, 600)
    return (hounsfield.astype(np.float32) + 500) / 400, data["masks"][chosen, :, centre, centre]


def read_camvid_folder(folder: Path, split: str):
    """Frames of `folder/split` and masks of `folder/splitannot`, shrunk to 120×160."""
    frames, masks = Path(folder) / split, Path(folder) / f"{split}annot"
    names = sorted(file.name for file in frames.iterdir() if file.suffix.lower() == ".png")
    if not names:
        raise ValueError(f"{frames} holds no PNG frames")
    images, labels = [], []
    for name in names:
        image, label = uq.io.read_image(frames / name).array, uq.io.read_labels(masks / name).array
        if label.max() > VOID:
            raise ValueError(f"{masks / name} must hold labels 0 to {VOID}, got {label.max()}")
        images.append(Image.fromarray(image[..., :3]).resize((160, 120), Image.Resampling.BOX))
        labels.append(Image.fromarray(np.uint8(label)).resize((160, 120), Image.Resampling.NEAREST))
    return np.stack(images), np.stack(labels)


def camvid(split: str, folder: Path | None = None):
    """Inputs (N, 3, 120, 160) and labels (N, 120, 160), from `folder` if it has the split."""
    if folder and (split == "test" or (Path(folder) / split).is_dir()):
        images, labels = read_camvid_folder(folder, split)
    else:
        data = np.load(path("camvid"))
        images, labels = (data[key][data["split"] == split] for key in ("images", "labels"))
    return np.moveaxis(np.sqrt(images / np.float32(255)) * 4 - 2.4, -1, 1), labels


def held_out_images(name: str, folder: Path | None = None) -> uq.datasets.Images:
    """The test split of "lidc" or "camvid", with the patient or the drive of each image."""
    if name == "lidc":
        (inputs, labels), patients = (
            lidc("test"),
            np.load(path("lidc"))["patient"],
        )
        return uq.datasets.Images(inputs, inputs[:, 0], labels, patients[patients % 5 == 0])
    (inputs, labels), drives = camvid("test", folder), None
    if not folder:
        data = np.load(path("camvid"))
        drives = np.array([name.split("_")[0] for name in data["name"][data["split"] == "test"]])
    return uq.datasets.Images(inputs, np.moveaxis(inputs, 1, -1), labels, drives)


def train_lidc(network, folder=None):
    inputs, labels = lidc("train", side=52)

    def draw(rng):
        chosen, (row, col) = rng.integers(len(inputs), size=16), rng.integers(5, size=2)
        window = np.s_[chosen, :, row : row + 48, col : col + 48]
        quarters, step = rng.integers(4), rng.choice([1, -1])
        return [np.rot90(a[window], quarters, (2, 3))[..., ::step] for a in (inputs, labels)]

    def loss(prediction, outlines):
        return nets.ssn_loss(prediction, outlines, samples=32, penalty=1e-6)

    nets.train(network, draw, loss=loss, steps=4500, weight_decay=0.05, rng=0)


def train_camvid(network, folder=None):
    inputs, labels = camvid("train", folder)

    def draw(rng):
        frames, cols = rng.integers(len(inputs), size=4), rng.integers(160 - 64 + 1, size=4)
        windows = [np.s_[n, ..., col : col + 64] for n, col in zip(frames, cols, strict=True)]
        step = rng.choice([1, -1])
        x, y = (np.stack([a[w] for w in windows])[..., ::step] for a in (inputs, labels))
        return x * rng.normal(1, 0.1, (4, 1, 1, 1)) + rng.normal(0, 0.2, (4, 1, 1, 1)), y

    def loss(prediction, y):
        mean_loss = functional.cross_entropy(prediction.mean, y, ignore_index=VOID)
        return nets.ssn_loss(prediction, y, samples=12, ignore_index=VOID) + 0.5 * mean_loss

    nets.train(network, draw, loss=loss, steps=3000, weight_decay=0.05, rng=0)


def trained(name: str, output: Path = TRAINED, folder: Path | None = None):
    """The SSN for "lidc" or "camvid", trained unless `output` already holds its weights."""
    channels, classes, fit = {"lidc": (1, 1, train_lidc), "camvid": (3, 11, train_camvid)}[name]
    torch.manual_seed(0)
    network = nets.SSN(nets.UNet(channels, levels=4), nets.SSNHead(16, classes))
    weights = output / f"{name}_ssn.npz"
    if not weights.exists():
        fit(network, folder)
        output.mkdir(parents=True, exist_ok=True)
        nets.save_weights(network, weights)
    return nets.load_weights(network, weights)


def held_out(name: str, tile: int = 64):
    """The SSN and its test `Images` for "nodules", "landsat" (in tiles), "lidc" or "camvid"."""
    if name == "landsat":
        return nets.pretrained("landsat_ssn"), uq.datasets.landsat(tile=tile)
    if name == "nodules":
        return nets.pretrained("nodule_ssn"), uq.datasets.nodules()
    return trained(name), held_out_images(name)
