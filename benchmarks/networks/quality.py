"""Each shipped model on data that its training never saw, beside a trivial baseline."""

import numpy as np
from scipy.spatial.distance import cdist

import uqlib as uq
from benchmarks.figures import record
from uqlib import datasets, nets

PARTS = {"shipped_models": {"minutes": 1}}


def rmse(a, b) -> float:
    return float(np.sqrt(np.nanmean((a - b) ** 2)))


def mean_output(name, inputs):
    network = nets.pretrained(name)
    return uq.uncertainty_maps(network, inputs, output="values", n=8, rng=0).mean[..., 0]


def shipped_rows(nodules=None):
    """Yield (model, measure, its value, baseline, the baseline's value)."""
    strip = datasets.landsat(tile=None)
    labels = strip.labels[0]
    commonest = "the commonest class", np.bincount(labels.ravel()).max() / labels.size
    predicted = nets.pretrained("landsat_ssn").predict(strip.inputs[0]).predict()
    yield "landsat_ssn", "accuracy ↑", (predicted == labels).mean(), *commonest
    logits = nets.sample_outputs(nets.pretrained("landsat_unet"), strip.inputs, n=2)[0, 0]
    yield "landsat_unet", "accuracy ↑", (logits.argmax(axis=-1) == labels).mean(), *commonest

    ged, models = uq.factors.generalized_energy_distance, datasets.nodule_predictions(nodules)
    sampled = np.mean([ged(model.sample(100, rng=0), model.labels) for model in models])
    single = np.mean([ged([model.predict()], model.labels) for model in models])
    yield "nodule_ssn", "GED² ↓", sampled, "its mean prediction", single

    faces = datasets.faces()
    average = "the mean face", rmse(datasets.faces("train").pictures.mean(axis=0), faces.pictures)
    for name in ("vae_small", "vae_medium", "vae_large"):
        yield name, "RMSE ↓", rmse(mean_output(name, faces.inputs), faces.pictures), *average

    scene = datasets.motorcycle()
    error = rmse(mean_output("depth_unet", scene.inputs), scene.labels)
    yield "depth_unet", "RMSE on the motorcycle ↓", error, "a constant", rmse(0, scene.labels)

    scans, inside = datasets.simulated_scans(8, atrophy=0.08, rng=100), datasets.brain()[1]
    third, second = scans.labels[:, inside], scans.pictures[:, inside]
    error = rmse(mean_output("brain_bnn", scans.inputs)[:, inside], third)
    yield "brain_bnn", "RMSE on simulated scans ↓", error, "the second scan", rmse(second, third)

    threes, known = (
        datasets.digits(3),
        [datasets.digits(d, "train").reshape(400, -1) for d in (3, 4)],
    )

    def read_as_four(images):
        to_three, to_four = (cdist(images.reshape(100, -1), k).min(axis=1) for k in known)
        return (to_four < to_three).mean()

    warped = uq.load(datasets.path("digit_warp.npz")).forward(threes)
    measure = "threes whose nearest digit is a four ↑"
    yield "digit_warp", measure, read_as_four(warped), "no warp", read_as_four(threes)


def harder_depth_row():
    """Against a baseline that knows that the bottom of a picture is near."""
    scene = datasets.motorcycle()
    error = rmse(mean_output("depth_unet", scene.inputs), scene.labels)
    ramp = rmse(scene.inputs[:, 3], scene.labels)
    return "depth_unet", "RMSE on the motorcycle ↓", error, "a vertical ramp", ramp


if __name__ == "__main__":
    header = ["Model", "Measure", "Value", "The baseline's"]
    rows = (
        [f"`{name}` against {baseline}", measure, f"{value:.3f}", f"{its_value:.3f}"]
        for name, measure, value, baseline, its_value in [*shipped_rows(), harder_depth_row()]
    )
    record("shipped_models", header, rows, part="shipped_models", tolerance=0.01)
