import numpy as np
import pytest
import torch
from scipy import special, stats
from torch import nn

import uqlib as uq
from tests.nets.strangers import Tail, stranger
from uqlib import nets


@pytest.fixture
def inputs(rng):
    torch.manual_seed(0)
    return rng.normal(size=(2, 3, 8, 8))


def test_running_sums_match_stored_draws(inputs):
    network = nets.add_dropout(nets.UNet(3, 4, width=4, levels=2), 0.3)
    draws = nets.sample_outputs(network, inputs, n=9, rng=1).astype(float)
    logits, values, gaussian = (
        uq.uncertainty_maps(network, inputs, output=output, n=9, rng=1)
        for output in ("logits", "values", "gaussian")
    )
    p = special.softmax(draws, axis=-1)
    entropy = stats.entropy(p.mean(axis=1), axis=-1)
    assert np.allclose(logits.entropy, entropy) and logits.mutual_information.min() > 0
    assert np.allclose(logits.mutual_information, entropy - stats.entropy(p, axis=-1).mean(axis=1))
    assert np.allclose(logits.variance, p.var(axis=1, ddof=1).sum(axis=-1))
    assert np.allclose(values.std**2, draws.var(axis=1, ddof=1).sum(axis=-1))
    noise = np.exp(draws[..., 2:]).mean(axis=1).sum(axis=-1)
    assert np.allclose(gaussian.predictive, draws[..., :2].var(axis=1, ddof=1).sum(axis=-1) + noise)


def test_dropout_leaves_the_network_and_its_batch_norm_alone(inputs):
    network = nets.UNet(3, 2, width=4).train()
    before = {name: value.clone() for name, value in network.state_dict().items()}
    unchanged = nets.sample_outputs(nets.add_dropout(network, 0.0), inputs, n=2)
    assert np.array_equal(unchanged, nets.sample_outputs(network, inputs, n=2))
    assert network.training and not any(isinstance(m, nets.MCDropout) for m in network.modules())
    assert all(torch.equal(value, before[name]) for name, value in network.state_dict().items())
    with pytest.raises(ValueError, match="no activation"):
        nets.add_dropout(nn.Conv2d(3, 2, 1), 0.1)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("prepare", [lambda network: network, torch.jit.script])
def test_a_networks_own_dropout_is_switched_on(prepare):
    network = prepare(nn.Sequential(nn.Dropout(0.5)).eval())
    maps = uq.uncertainty_maps(network, np.ones((1, 1, 500)), output="values", rng=0)
    assert maps.variance.mean() == pytest.approx(1, abs=0.02)


class Wrapped(nn.Sequential):
    def forward(self, x):
        return self.wrap(super().forward(x))


@pytest.mark.parametrize(("classes", "squash"), [(4, nn.Softmax(dim=1)), (1, nn.Sigmoid())])
def test_probabilities_and_dicts_give_the_maps_of_the_logits(inputs, classes, squash):
    network = Wrapped(nn.Dropout(0.3), nn.Conv2d(3, classes, 1))
    network.wrap = lambda logits: {"out": logits, "aux": None}
    expected = uq.uncertainty_maps(network, inputs, rng=0)
    with pytest.raises(ValueError, match="from 0 to 1"):
        uq.uncertainty_maps(network, inputs, output="probabilities")
    network.wrap = squash.forward
    found = uq.uncertainty_maps(network, inputs, output="probabilities", rng=0)
    assert np.allclose(found.mutual_information, expected.mutual_information, atol=1e-6)
    with pytest.raises(ValueError, match="output='probabilities'"):
        uq.uncertainty_maps(network, inputs)
    network.wrap = lambda logits: (logits, None)
    with pytest.raises(ValueError, match="one tensor"):
        uq.uncertainty_maps(network, inputs)


def test_maps_that_would_mean_nothing_are_named(inputs):
    with pytest.raises(ValueError, match="all draws are equal"):
        uq.uncertainty_maps(nn.Conv2d(3, 2, 1), inputs)
    with pytest.raises(ValueError, match="batch axis"):
        uq.uncertainty_maps(nn.Conv2d(3, 3, 1), inputs[0])
    with pytest.raises(ValueError, match="torch.nn.Module"):
        uq.uncertainty_maps(torch.sigmoid, inputs)


def test_bfloat16_weights_come_back(tmp_path):
    first, second = nn.Linear(3, 2).bfloat16(), nn.Linear(3, 2).bfloat16()
    nets.save_weights(first, tmp_path / "weights.npz")
    assert torch.equal(nets.load_weights(second, tmp_path / "weights.npz").weight, first.weight)


def test_an_ensemble_gives_one_draw_a_member(inputs):
    members = [nn.Conv2d(3, 1, 1) for _ in range(3)]
    outputs = np.stack([m(torch.tensor(inputs).float())[:, 0].detach() for m in members])
    for ensemble in (members, nets.Ensemble(members)):
        maps = uq.uncertainty_maps(ensemble, inputs)
        assert np.allclose(maps.mean[..., 1], special.expit(outputs).mean(axis=0))


def test_variational_layer_against_closed_forms(inputs):
    layer = nets.VariationalConv(3, 1, 1)
    normal = torch.distributions.Normal
    kl = torch.distributions.kl_divergence(
        normal(layer.mean.weight, layer.log_std.exp()), normal(0, 0.5)
    )
    assert nets.kl_divergence(layer).item() == pytest.approx(kl.sum().item())
    maps = uq.uncertainty_maps(layer, inputs, output="values", n=2000, rng=0)
    assert np.allclose(maps.variance, np.exp(-8) * (inputs**2).sum(axis=1), rtol=0.15)


def test_every_shipped_model_beats_its_baseline():
    from benchmarks.networks import quality

    for name, measure, value, _, baseline in quality.shipped_rows(nodules=20):
        assert value > baseline if measure.endswith("↑") else value < baseline, name


def test_coarse_logits_give_maps_of_the_inputs_size(rng):
    network, images = stranger("SegFormer"), rng.normal(size=(2, 3, 32, 48))
    logits = network(torch.tensor(images)).logits.detach()
    large = nn.functional.interpolate(logits, (32, 48), mode="bilinear").movedim(1, -1)
    assert np.allclose(uq.uncertainty_maps(network, images, n=1).mean, large.softmax(dim=-1))
    assert np.allclose(nets.sample_outputs(network, images, n=1)[:, 0], large, atol=1e-5)


@pytest.mark.parametrize(
    ("pool", "shape"), [((2, 2, 1), (8, 8, 4)), ((1, 2, 2), (8, 8, 4)), ((1, 1, 4), (8, 8, 1))]
)
def test_a_volume_may_be_coarse_on_any_axis_but_one_slice_is_not_spread(pool, shape, rng):
    network = nn.Sequential(nn.Conv3d(1, 2, 1), nn.AvgPool3d(pool))
    maps = uq.uncertainty_maps(network, rng.normal(size=(1, 1, 8, 8, 4)), n=1, output="logits")
    assert maps.entropy.shape == (1, *shape)


@pytest.mark.parametrize(("kernel", "stride", "side"), [(5, 1, 28), (21, 1, 12), (3, 4, 32)])
def test_a_lost_border_is_not_taken_for_a_coarse_grid(kernel, stride, side, rng):
    network = nn.Sequential(nn.Conv2d(1, 2, kernel), nn.AvgPool2d(stride, ceil_mode=True))
    maps = uq.uncertainty_maps(network, rng.normal(size=(1, 1, 32, 32)), n=1)
    assert maps.entropy.shape == (1, side, side)


def test_two_groups_share_their_draws_by_default(inputs):
    layer = nets.VariationalConv(3, 2, 1)
    together, alone = (uq.uncertainty_maps(layer, x, n=3).variance for x in (inputs, inputs[1:]))
    assert np.allclose(together[1:], alone, rtol=1e-3, atol=0)


@pytest.mark.parametrize(
    ("finish", "cause"),
    [(lambda y, x: y[:, 0], r"\[:, None\]"), (lambda y, x: y.movedim(1, -1), "movedim")],
    ids=["squeezed", "channel-last"],
)
def test_rows_of_the_image_are_not_taken_for_classes(finish, cause, rng):
    network, images = Tail(finish), rng.normal(size=(1, 3, 16, 16))
    for function in (uq.uncertainty_maps, nets.sample_outputs, nets.add_factors):
        with pytest.raises(ValueError, match=cause):
            function(network, images)
    with pytest.raises(ValueError, match=cause):
        uq.uncertainty_maps(network, images, output="values", n=1)
