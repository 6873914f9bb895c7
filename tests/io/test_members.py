"""Ensemble members, as nnU-Net and others write them, come back as the arrays that went in."""

import json
import pickle
import tracemalloc
from pathlib import Path

import nibabel
import numpy as np
import pytest
from scipy import special

import uqlib as uq
from uqlib.io import members, storage

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("in_an_empty_folder")]
AFFINES = {
    "RAS": np.diag([0.8, 0.9, 2.5, 1]),
    "LAS": np.diag([-0.8, 0.9, 2.5, 1]),
    "LPS": np.diag([-0.8, -0.9, 2.5, 1]),
    "PIR": np.array([[0, 0, 2.5, 3], [-0.8, 0, 0, 4], [0, -0.9, 0, 5], [0, 0, 0, 1]]),
}


def softmaxes(shape, classes=3, n=3):
    logits = 4 * np.random.default_rng(0).normal(size=(n, *shape, classes))
    return special.softmax(logits, -1).astype(np.float32)


def read(source, **options):
    return uq.io.Members(source, probabilities=True, **options).array()


def nnunet(draws, affine, *, reorient=False, beside=("mask",), folder=".", case="case"):
    """One run of nnUNetv2_predict --save_probabilities for each of the draws (*S, C)."""
    files = []
    for fold, draw in enumerate(draws):
        (run := Path(folder, f"fold_{fold}")).mkdir(exist_ok=True, parents=True)
        seen = nibabel.Nifti1Image(draw, affine)
        seen = nibabel.as_closest_canonical(seen) if reorient else seen
        files.append(run / f"{case}.npz")
        np.savez_compressed(files[-1], probabilities=np.ascontiguousarray(seen.dataobj.T))
        if "mask" in beside:
            nibabel.Nifti1Image(np.uint8(draw.argmax(-1)), affine).to_filename(
                run / f"{case}.nii.gz"
            )
        if "pkl" in beside:
            notes = {"original_affine": affine} | ({"reoriented_affine": 0} if reorient else {})
            (run / f"{case}.pkl").write_bytes(pickle.dumps({"nibabel_stuff": notes}))
        if "plans" in beside:
            reader = "SimpleITKIO" + "WithReorient" * reorient
            (run / "plans.json").write_text(json.dumps({"image_reader_writer": reader}))
    return files


@pytest.mark.parametrize("order", ["CCC", "FFF", "CFC"])
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("shape", [(40,), (6, 7), (3, 7, 5)])
def test_any_layout_streams_in_small_blocks(monkeypatch, order, axis, shape):
    monkeypatch.setattr(members, "BLOCK", 16)
    draws = softmaxes(shape)
    for index, draw in enumerate(draws):
        np.savez(f"{index}.npz", np.array(np.moveaxis(draw, -1, axis), ">f4", order=order[index]))
    assert np.array_equal(read("."), draws)
    assert np.array_equal(read(np.moveaxis(draws, -1, 1)), draws)
    assert np.array_equal(read(np.moveaxis(draws, -1, -2), class_axis=-2), draws)


@pytest.mark.parametrize("reorient", [False, True])
@pytest.mark.parametrize("affine", list(AFFINES.values())[::3], ids=["RAS", "PIR"])
@pytest.mark.parametrize("shape", [(4, 6, 5), (5, 5, 5), (6, 6, 1)])
@pytest.mark.parametrize("beside", ["mask", "pkl", "plans"])
def test_nnunet_folds_land_on_their_scan(shape, affine, reorient, beside):
    draws = softmaxes(shape)
    nibabel.Nifti1Image(draws[0, ..., 0], affine).to_filename("scan.nii")
    scan = uq.io.read_image("scan.nii")
    files = nnunet(draws, affine, reorient=reorient, beside=[beside])
    folds = uq.io.Members(files, probabilities=True, like=[scan] * (beside != "mask"))
    assert np.array_equal(folds.array(), draws.reshape(3, *scan.shape, 3))
    assert np.allclose(folds.grid.affine, affine)


@pytest.mark.parametrize("suffix", [".pt", ".tif", ".npy"])
def test_members_that_are_read_whole(monkeypatch, suffix):
    monkeypatch.setattr(members, "OPEN_FILES", 2)
    for index, draw in enumerate(draws := softmaxes((6, 7))):
        uq.io.write(f"{index}{suffix}", np.moveaxis(draw, -1, 0))
    assert np.array_equal(read("."), draws)


def test_a_mirror_that_nothing_rules_out_is_refused():
    draws, affine = softmaxes((3, 6, 5)), AFFINES["LAS"]
    draws = np.concatenate([draws, draws[:, ::-1]], axis=1)
    with pytest.raises(ValueError, match=r"mirrors it.*\.pkl"):
        read(nnunet(draws, affine, reorient=True))
    scan = uq.io.Raster(draws[0, ..., 0], affine=affine)
    with pytest.raises(ValueError, match=r"mirrors it.*\.pkl"):
        read(nnunet(draws, affine, beside=(), folder="bare"), like=[scan])
    assert np.array_equal(read(nnunet(draws, affine, beside=("mask", "pkl"))), draws)


def test_folds_of_different_cases_or_places_are_refused():
    draws = softmaxes((4, 6, 5))
    files = nnunet(draws, AFFINES["RAS"], beside=("mask", "plans"))
    other = nnunet(draws, AFFINES["RAS"], case="other")
    for mixed in ("fold_0", [files[0], other[1]]):
        with pytest.raises(ValueError, match="different cases"):
            read(mixed)
    nibabel.Nifti1Image(np.zeros((4, 6, 5), "u1"), np.eye(4)).to_filename("fold_1/case.nii.gz")
    with pytest.raises(ValueError, match="another affine"):
        read(files)
    nibabel.Nifti1Image(np.ones((4, 6, 5), "u1"), np.eye(4)).to_filename("fold_0/case.nii.gz")
    with pytest.raises(ValueError, match="any of nnU-Net's axis orders"):
        read(files[:1])


def test_the_size_limit_is_for_what_is_held(monkeypatch):
    monkeypatch.setattr(storage, "MAX_BYTES", 2**20)
    monkeypatch.setattr(members, "BLOCK", 2**12)
    for index in range(3):
        np.savez_compressed(f"{index}.npz", np.full((4, 512, 512), 0.25, "f"))
    folds = uq.io.Members(".", probabilities=True)
    tracemalloc.start()
    total = sum(values.sum(dtype=float) for *_, values in folds.blocks())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 3 * 512 * 512 and peak < 2**20
    with pytest.raises(ValueError, match="over the limit"):
        folds.array()


@pytest.mark.parametrize("damage", ["flip", "cut"])
def test_a_damaged_member_is_named(damage):
    for index, draw in enumerate(softmaxes((30, 30))):
        (np.savez if damage == "flip" else np.save)(str(index), draw)
    data = bytearray((file := sorted(Path().iterdir())[1]).read_bytes())
    data[5000] ^= 1
    file.write_bytes(data if damage == "flip" else data[:5000])
    with pytest.raises(ValueError, match=f"{file}.*damaged"):
        read(".")


def test_one_softmax_in_any_form():
    (draw,) = softmaxes((4, 6, 5), classes=2, n=1)
    (file,) = nnunet([draw], AFFINES["LPS"], reorient=True)
    nibabel.Nifti1Image(draw, AFFINES["LPS"]).to_filename("all.nii")
    nibabel.Nifti1Image(draw[..., 1], AFFINES["LPS"]).to_filename("foreground.nii")
    for source in (file, "all.nii", "foreground.nii", uq.io.read_image("all.nii")):
        raster = uq.io.read_probabilities(source)
        assert np.allclose(raster, draw, atol=1e-6) and raster.grid.shape == (4, 6, 5)
        assert np.allclose(raster.affine, AFFINES["LPS"])
    for wrong in (np.log(draw), 2 * draw[..., :1], draw[..., 0]):
        with pytest.raises(ValueError, match="sum to 1"):
            uq.io.read_probabilities(wrong)
