"""Where the public data lies."""

import os
from pathlib import Path

from benchmarks.parts import ROOT

TRAINED = ROOT / "build/paper"
FILES = {
    "lidc": "data/lidc_crops.npz",
    "camvid": "data/camvid_120x160.npz",
    "hippocampus": "data/hippocampus",
    "middlebury": "data/middlebury.npz",
    "ct": "data/ct",
    "authors_example": "reference/Example03_LIDC.pkl",
}


def path(name: str) -> Path:
    if name == "coco":
        return ROOT / "build/data/coco128-seg"
    return Path(os.environ.get("UQLIB_REFERENCE", "../shared")) / FILES[name]
