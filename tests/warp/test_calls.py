"""The warp as other people's programs call it."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

import uqlib as uq

FIELDS = uq.rft.simulate_deformed(12, uq.rft.example_deformation((10, 12)), fwhm=3, rng=0)
KINDS = {
    "isotropy": {},
    "wasserstein": {"loss": "wasserstein"},
    "conditional": {"loss": "wasserstein", "target": FIELDS[::-1] ** 2, "conditional": True},
}


def fit(fields=FIELDS, **options):
    return uq.fit_warp(fields, steps=3, rng=0, **options)


def shifts(warp):
    return warp.coordinates(image=FIELDS[0]) - np.indices(warp.shape)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("off", [torch.no_grad, torch.inference_mode])
def test_with_gradients_off(off, kind, tmp_path):
    usual = fit(**KINDS[kind])
    usual.save(tmp_path / "warp.npz")
    expected = usual.jacobian(image=FIELDS[0])
    with off():
        warps = usual, fit(**KINDS[kind]), uq.load(tmp_path / "warp.npz")
        assert all(np.array_equal(warp.jacobian(image=FIELDS[0]), expected) for warp in warps)
        assert not torch.is_grad_enabled()
    assert np.ptp(expected) > 0 and np.array_equal(warps[2].jacobian(image=FIELDS[0]), expected)


@pytest.mark.parametrize("t", [1e-50, -1e-50, 5e-324, 1e-42, 1e-10])
def test_a_very_short_time_moves_nothing(t):
    warp = fit()
    assert np.allclose(warp.forward(FIELDS, t=t), FIELDS)
    assert np.allclose(warp.jacobian(t=t), 1)


def test_lists_of_files(tmp_path):
    files = [tmp_path / f"{index}.nii.gz" for index in range(len(FIELDS))]
    for file, field in zip(files, FIELDS, strict=True):
        nibabel.save(nibabel.Nifti1Image(field, np.diag([1.0, 2, 1, 1])), file)
    expected = shifts(fit(spacing=(1, 2)))
    for source in (files, list(map(str, files)), iter(files), tmp_path):
        assert np.array_equal(shifts(fit(source)), expected)
    images = [fit(given, target=given[::-1], loss="wasserstein") for given in (files, FIELDS)]
    assert np.array_equal(*map(shifts, images))
    elsewhere = uq.io.Raster(np.ones((10, 12)), affine=np.eye(4))
    with pytest.raises(ValueError, match="another affine"):
        fit(files, mask=elsewhere)


def test_a_warp_keeps_its_place_through_a_file(tmp_path):
    here, mirrored = (np.diag([side, 2.0, 1, 1]) for side in (1, -1))
    fit([uq.io.Raster(field, affine=here) for field in FIELDS]).save(tmp_path / "warp.npz")
    stored = Path(__file__).parents[1] / "files/warp-2.npz"
    for warp in map(uq.load, (tmp_path / "warp.npz", stored)):
        assert np.array_equal(warp.grid.affine, here)
        assert np.allclose(shifts(warp), shifts(fit(spacing=(1, 2))), atol=1e-4)
        warp.forward(uq.io.Raster(FIELDS[0], affine=here))
        with pytest.raises(ValueError, match="orientation"):
            warp.forward(uq.io.Raster(FIELDS[0], affine=mirrored))


def test_missing_pixels_are_left_out():
    fields, known = FIELDS.copy(), np.ones(FIELDS.shape[1:], bool)
    fields[3, :2, :2], known[:2, :2] = np.nan, False
    assert np.array_equal(shifts(fit(fields)), shifts(fit(mask=known)))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_scales_give_the_usual_warp_or_are_refused(scale):
    for kind in ("isotropy", "wasserstein"):
        warp = fit(scale * FIELDS, spacing=scale, **KINDS[kind])
        assert np.allclose(shifts(warp), shifts(fit(**KINDS[kind])), rtol=1e-3, atol=1e-6)
    assert np.allclose(warp.forward(scale * FIELDS) / scale, warp.forward(FIELDS))
    with pytest.raises(ValueError, match="rescale"):
        fit(scale * FIELDS, **KINDS["conditional"])


def test_an_image_beyond_float32_is_refused():
    with pytest.raises(ValueError, match="overflows"):
        fit(**KINDS["conditional"]).forward(1e200 * FIELDS)


def use_everything():
    for options in KINDS.values():
        fit(**options).jacobian(image=FIELDS[0])
    uq.load(uq.datasets.path("digit_warp.npz"))


def test_cpu_work_leaves_the_gpu_alone(monkeypatch):
    def touched(*arguments, **options):
        pytest.fail("this call starts or reseeds a GPU")

    use_everything()  # torch's own lazy imports look for devices
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", touched)
    for name in ("_lazy_init", "get_rng_state", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, touched)
    use_everything()


def test_torch_computes_nothing_in_float64_which_apples_gpu_lacks():
    class Doubles(TorchFunctionMode):
        makers = set()

        def __torch_function__(self, function, types, arguments=(), options=None):
            result = function(*arguments, **options or {})
            if isinstance(result, torch.Tensor) and result.dtype == torch.float64:
                self.makers.add(function.__name__)
            return result

    with Doubles() as doubles:
        use_everything()
        torch.ones(1, dtype=torch.float64)
    assert doubles.makers == {"ones"}
