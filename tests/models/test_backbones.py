import jax
import numpy as np
import pytest
from flax.traverse_util import unflatten_dict
from helpers import reference_case

import babn_jax as babn
from babn_jax.config import Data
from babn_jax.models.backbones.imagenet_resnet import to_common_scale
from babn_jax.models.backbones.shallow import Group, whitening_kernel
from babn_jax.models.layers import Conv, Dropout, Mode
from babn_jax.runs.arrays import flatten
from babn_jax.tasks.classification.import_torch import import_state_dict
from babn_jax.tasks.pictures.initial_weights import variable_shapes
from babn_jax.uncertainty.masked_forward import masked_forward


def test_the_papers_model_has_its_parameters_and_dropout_sites():
    def build(**changes):
        return babn.build_classifier(
            babn.load_config("abn_resnet").model.model_copy(update=changes), 100
        )

    def mask_shapes(model):
        images = np.zeros((2, 32, 32, 3), np.float32)
        sites = masked_forward(model.init, jax.random.key(0), (images,)).sites
        return [site.shape for site in sites]

    shapes = variable_shapes(build(), Data())
    assert (
        sum(shape.size for name, shape in shapes.items() if name.startswith("params")) == 3_056_786
    )
    assert mask_shapes(build(depth=8)) == [(1, 16, 16, 64), (1, 8, 8, 64)]
    everywhere = build(depth=8, dropout_sites="everywhere", dropout_unit="channel", attention=False)
    assert mask_shapes(everywhere) == [(1, 1, 1, 16), (1, 1, 1, 32), (1, 1, 1, 64)]


@pytest.mark.parametrize("side", [4, 5])
def test_a_pooled_pair_adds_its_half_size_answer_to_each_block_of_pixels(side):
    x = np.random.default_rng(0).standard_normal((2, side, side, 3), np.float32)
    pooled = Group(4, Dropout(), "pair_only")
    variables = pooled.init(jax.random.key(0), x, Mode())

    def conv(name, x):
        own = {kind: values[name] for kind, values in variables.items()}
        return np.asarray(jax.nn.silu(Conv(4, 3).apply(own, x, Mode())))

    first = conv("conv1", x)
    pair = conv("conv3", conv("conv2", first[:, :4, :4].reshape(2, 2, 2, 2, 2, 4).max((2, 4))))
    block = [0, 0, 1, 1, 1][:side]
    expected = first + pair[:, block][:, :, block]
    np.testing.assert_allclose(pooled.apply(variables, x, Mode()), expected, atol=1e-5)


def test_a_second_pair_adds_to_the_answer_of_the_first():
    x = np.random.default_rng(0).standard_normal((2, 4, 4, 3), np.float32)
    deeper = Group(4, Dropout(), pairs=2)
    variables = deeper.init(jax.random.key(0), x, Mode())
    expected = y = Group(4, Dropout()).apply(variables, x, Mode())
    for name in ("conv4", "conv5"):
        own = {kind: values[name] for kind, values in variables.items()}
        y = jax.nn.silu(Conv(4, 3).apply(own, y, Mode()))
    np.testing.assert_allclose(deeper.apply(variables, x, Mode()), expected + y, atol=1e-5)


@pytest.mark.parametrize("floor", [5e-4, 0.1])
def test_whitening_decorrelates_and_spares_details_below_the_floor(floor):
    spreads = np.array([2, 0.3, 0.01])
    images = np.random.default_rng(0).normal(0, spreads, (20_000, 2, 2, 3))
    outputs = images.reshape(-1, 12) @ whitening_kernel(images, floor).reshape(12, 24)
    variances = np.repeat(spreads[::-1] ** 2, 4)
    expected = np.diag(variances / (variances + floor))
    assert np.cov(outputs[:, :12].T) == pytest.approx(expected, abs=0.01)
    assert (outputs[:, 12:] == -outputs[:, :12]).all()


def test_a_common_scale_changes_no_output(tmp_path):
    state, images, expected = reference_case("imagenet_resnet18")
    import_state_dict(state, tmp_path)
    run = babn.load(tmp_path)
    run.variables = unflatten_dict(to_common_scale(flatten(run.variables)), sep="/")
    for found, wanted in zip(run.forward(images), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)
