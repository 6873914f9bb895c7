"""Rotations, clicks and calibration on held-out images.

Trains one SSN on LIDC and one on CamVid. The shipped Landsat network stands in for SEN12MS, and
"nodules" are the shipped simulated images. Weights and results stay in `--output`, so a second run
resumes; delete a part's folder there to measure it afresh.
"""

import argparse
import hashlib
from functools import cache, partial
from pathlib import Path

from matplotlib import pyplot as plt

import uqlib as uq
from benchmarks.data import networks as paper_data
from benchmarks.ranges import coverage as paper_calibration
from benchmarks.sliders import clicks as paper_clicks
from benchmarks.sliders import rotations as paper_rotations

DATA = ["nodules", "lidc", "landsat", "camvid"]
BY_IMAGE = {
    "rotations": paper_rotations.measure,
    "clicks": paper_clicks.measure,
    "careless-clicks": partial(paper_clicks.measure, careless=True),
}
PARTS = [*BY_IMAGE, "calibration", "speed"]


@cache
def held_out(name: str, output: Path, folder: Path | None, tile: int):
    """The network and its test `Images`; built once in each worker."""
    if name == "landsat":
        return uq.nets.pretrained("landsat_ssn"), uq.datasets.landsat(tile=tile)
    if name == "nodules":
        return uq.nets.pretrained("nodule_ssn"), uq.datasets.nodules()
    return paper_data.trained(name, output, folder), paper_data.held_out_images(name, folder)


def work(index: int | None, *, part: str, name: str, source: tuple) -> dict:
    """One image's record, or without an index that of the whole data set."""
    network, data = held_out(name, *source)

    def predict(index):
        return network.predict(data.inputs[index], image=data.pictures[index]), data.labels[index]

    if index is None:
        return paper_calibration.measure(map(predict, range(len(data))), data.patients)
    return BY_IMAGE[part](name, *predict(index), index)


def records(part: str, name: str, arguments) -> list[dict]:
    folder = arguments.camvid if name == "camvid" else None
    weights = results = arguments.output
    if folder:  # keep what comes from a user's frames apart
        results = results / hashlib.sha256(bytes(folder.resolve())).hexdigest()[:8]
        weights = results if (folder / "train").is_dir() else weights
    source = weights, folder, 64 if part in BY_IMAGE else 32  # twelve tiles are too few to split
    count = len(held_out(name, *source)[1])
    indices = range(0, count, arguments.every) if part in BY_IMAGE else [None]
    outcome = uq.batch.run(
        partial(work, part=part, name=name, source=source),
        {f"{name} {index}": index for index in indices},
        results / part / name,
        n_jobs=arguments.jobs,
    )
    for item, error in outcome.errors.items():
        print(f"{item} failed: {error}")
    return list(outcome.results.values())


def run(part: str, arguments) -> None:
    if part == "speed":
        return paper_clicks.report_speed()
    names = arguments.data or (DATA[1:] if part == "rotations" else DATA)
    if part == "rotations":
        size = (4 * len(names), 6)
        figure, axes = plt.subplots(
            2, len(names), figsize=size, layout="constrained", squeeze=False
        )
    for column, name in enumerate(names):
        if not (found := records(part, name, arguments)):
            continue
        if part == "rotations":
            paper_rotations.report(name, found, axes[:, column])
            figure.savefig(arguments.output / "figure_3.png", dpi=90)
        elif part == "calibration":
            paper_calibration.report(name, *found)
        else:
            paper_clicks.report(name, found)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--data", nargs="+", choices=DATA)
    parser.add_argument("--camvid", type=Path, help="has test/, testannot/, and perhaps train/")
    parser.add_argument("--every", type=int, default=1, help="rotate or click every nth image only")
    parser.add_argument("--output", type=Path, default=Path("build/paper"))
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args(argv)
    for part in arguments.parts:
        print(f"## {part}\n")
        run(part, arguments)


if __name__ == "__main__":
    from benchmarks.sliders import (
        paper,  # by name, so that worker processes can import its functions
    )

    paper.main()
