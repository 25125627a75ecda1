import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import babn_jax as babn
from babn_jax.data.batches import Order
from babn_jax.data.examples import Examples
from babn_jax.models.backbones.shallow import whitening_kernel
from babn_jax.tasks.classification import job as jobs
from babn_jax.tasks.classification.predictor import image_forward
from babn_jax.training.augmentation import augmentation, classification_step
from babn_jax.training.muon import orthogonalise
from babn_jax.training.optimizers import build_optimizer
from babn_jax.training.steps import repeated

KEY = jax.random.key(0)


def test_composed_steps_equal_the_naive_loop_with_the_papers_sgd():
    random = np.random.default_rng(0)
    x, y, index = random.normal(size=(9, 2)), random.normal(size=9), random.integers(0, 9, (8, 4))

    def loss(params, state, batch, key):
        return jnp.mean((batch.inputs @ params["kernel"] - batch.targets) ** 2), (state, {})

    optimizer = build_optimizer(babn.Config().train, total_steps=8)
    step = babn.with_augmentation(
        babn.train_step(loss, optimizer), lambda key, batch: batch._replace(inputs=-batch.inputs)
    )
    start = babn.init_state({"params": {"kernel": jnp.ones(2)}}, optimizer)
    state, _ = jax.jit(repeated(babn.with_resident_data(step)))(
        start, babn.Batch(x, y, index, 0 * index), KEY
    )

    weights, velocity = np.ones(2), np.zeros(2)
    for rows, rate in zip(index, [0.1] * 4 + [0.01] * 2 + [0.001] * 2, strict=True):
        gradient = 2 * -x[rows].T @ (-x[rows] @ weights - y[rows]) / 4 + 1e-4 * weights
        velocity = 0.9 * velocity + gradient
        weights = weights - rate * velocity
    np.testing.assert_allclose(state.params["kernel"], weights, atol=1e-5)


def test_each_step_gets_its_own_key():
    step = babn.train_step(
        lambda params, state, batch, key: (jax.random.uniform(key), (state, {})), optax.sgd(1)
    )
    start = babn.init_state({"params": 0.0}, optax.sgd(1))
    second, first_metrics = step(start, None, KEY)
    assert step(start, None, KEY)[1] == first_metrics != step(second, None, KEY)[1]


def test_augmentation_gives_shifted_and_flipped_views():
    config = babn.Config().replace(
        {"train.shift": 1, "data.mean": (0, 0, 0), "data.std": (1 / 255,) * 3}
    )
    image = np.random.default_rng(0).integers(1, 256, (8, 8, 3), np.uint8)
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)])
    views = {
        padded[i : i + 8, j : j + 8][:, ::flip].tobytes()
        for i in range(3)
        for j in range(3)
        for flip in (1, -1)
    }
    batch = jax.jit(augmentation(config, 8))(KEY, babn.Batch(np.tile(image, (300, 1, 1, 1)), None))
    assert {np.rint(view).astype(np.uint8).tobytes() for view in np.asarray(batch.inputs)} == views


def test_zoom_stays_inside_the_picture():
    config = babn.Config().replace({"train.shift": 0, "train.flip": "none", "train.zoom": 0.5})
    ramp = np.broadcast_to(np.arange(100, 228, 8, dtype=np.uint8)[:, None], (50, 16, 16, 3))
    whole, zoomed = (
        augmentation(c, 16)(KEY, babn.Batch(ramp, None)).inputs[..., 0]
        for c in (config.replace({"train.zoom": 0}), config)
    )
    spans = np.ptp(zoomed, axis=(1, 2)) / np.ptp(whole)
    assert 0.6 < spans.min() < 0.75 and spans.max() <= 1.001


def test_jitter_varies_saturation_contrast_and_brightness_within_its_limits():
    config = babn.Config().replace(
        {"train.shift": 0, "train.flip": "none", "train.jitter": 0.4}
        | {"data.mean": (0, 0, 0), "data.std": (1 / 255,) * 3}
    )
    image = np.full((8, 8, 3), 150, np.uint8)
    image[4:] = (30, 50, 70)
    batch = augmentation(config, 8)(KEY, babn.Batch(np.tile(image, (500, 1, 1, 1)), None))
    grey, blue = np.asarray(batch.inputs[:, 0, 0]), np.asarray(batch.inputs[:, 7, 0])
    assert np.ptp(grey, axis=1).max() < 1e-3
    contrast = (grey[:, 1] - blue[:, 1]) / 100
    saturation = (blue[:, 2] - blue[:, 0]) / 40 / contrast
    brightness = (grey[:, 1] + blue[:, 1]) / 2 - 100
    changes = np.array([contrast - 1, saturation - 1, brightness / (255 / 4)])
    assert changes.min(axis=1) == pytest.approx(-0.4, abs=0.01)
    assert changes.max(axis=1) == pytest.approx(0.4, abs=0.01)
    assert np.abs(np.corrcoef(changes) - np.eye(3)).max() < 0.15


def test_a_job_grows_the_resolution_and_ends_without_jitter(monkeypatch):
    def reporting_step(model, optimizer, config, resolution, arithmetic):
        return lambda state, batch, key: (state, jnp.array([resolution, config.train.jitter]))

    monkeypatch.setattr(jobs, "classification_step", reporting_step)
    config = babn.Config().replace(
        {"train.epochs": 20, "train.jitter": 0.5, "train.resolutions": (8, 16)}
    )
    examples = Examples(np.zeros((8, 16, 16, 3), np.uint8), np.zeros(8, np.int32))
    model = babn.build_classifier(config.model, 2)
    job = jobs.classification_job(config, model, {"params": {}}, examples)
    seen = [call(None)[1].tolist() for call in job.calls(0)]
    assert seen == [[8, 0.5]] * 10 + [[16, 0.5]] * 7 + [[16, 0]] * 3
    assert job.work(20) / job.work(10) == pytest.approx(1 + 2**1.5)
    assert job.work(5) / job.work(10) == pytest.approx(0.5)


@pytest.mark.parametrize("optimizer", ["sgd", "muon", "adamw"])
def test_a_positive_map_cannot_be_trained_upside_down(optimizer):
    def after_pushing_down(positive):
        train = babn.Config().train.model_copy(
            update={"optimizer": optimizer, "positive_map": positive, "head_learning_rate": 0.1}
        )
        layer = {"kernel": jnp.ones(2), "norm": {"scale": -jnp.ones(1), "bias": jnp.ones(1)}}
        chain = build_optimizer(train, total_steps=100)
        step = babn.train_step(
            lambda params, state, batch, key: (optax.tree.sum(params), (state, {})), chain
        )
        start = babn.init_state({"params": {"head": {"map": layer, "evidence": layer}}}, chain)
        end = jax.lax.fori_loop(0, 30, lambda _, state: step(state, None, KEY)[0], start)
        return jax.tree.map(lambda values: float(values.max()), end.params["head"])

    free, held = after_pushing_down(False), after_pushing_down(True)
    assert max(jax.tree.leaves(free)) < 0
    assert held["evidence"] == free["evidence"]
    assert held["map"] == {"kernel": 0, "norm": {"scale": 1, "bias": free["map"]["norm"]["bias"]}}


@pytest.mark.parametrize("floor", [5e-4, 0.1])
def test_whitening_decorrelates_and_spares_details_below_the_floor(floor):
    spreads = np.array([2, 0.3, 0.01])
    images = np.random.default_rng(0).normal(0, spreads, (20_000, 2, 2, 3))
    outputs = images.reshape(-1, 12) @ whitening_kernel(images, floor).reshape(12, 24)
    variances = np.repeat(spreads[::-1] ** 2, 4)
    expected = np.diag(variances / (variances + floor))
    assert np.cov(outputs[:, :12].T) == pytest.approx(expected, abs=0.01)
    assert (outputs[:, 12:] == -outputs[:, :12]).all()


def test_cutout_blanks_one_square():
    config = babn.Config().replace({"train.shift": 0, "train.cutout": 3})
    batch = augmentation(config, 8)(KEY, babn.Batch(np.zeros((20, 8, 8, 3), np.uint8), None))
    assert ((batch.inputs == 0).sum(axis=(1, 2, 3)) == 27).all()


@given(st.integers(1, 30), st.integers(1, 40))
def test_every_epoch_holds_every_example_once(count, size):
    order = Order(count, seed=1)
    stream = np.concatenate([order.draw(step * size, size)[0] for step in range(count)])
    assert (np.sort(stream.reshape(size, count)) == np.arange(count)).all()


def test_balancing_evens_out_the_classes():
    labels = np.repeat([0, 1, 2], [280, 15, 5])
    assert np.bincount(labels[Order(300, 0, labels).draw(0, 300)[0]]).tolist() == [100, 100, 100]


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.parametrize("preset", ["abn_resnet", "quickstart"])
def test_the_step_and_the_predictor_lower_for_accelerators(preset, platform):
    config = babn.load_config(preset).replace({"model.depth": 8})
    model, optimizer = babn.build_classifier(config.model, 10), build_optimizer(config.train, 10)
    images, rows = np.zeros((4, 32, 32, 3), np.uint8), np.arange(4)
    variables = jax.eval_shape(model.init, KEY, np.float32(images))
    state = jax.eval_shape(lambda variables: babn.init_state(variables, optimizer), variables)
    step = babn.with_resident_data(classification_step(model, optimizer, config, 32, "bfloat16"))
    forward = image_forward(model, config, "bfloat16")
    sample = babn.monte_carlo(lambda key, variables, images: forward(variables, images)[0], 50)

    def predict(*arguments):
        outputs = sample(*arguments)
        return babn.select_branch(*(babn.decompose(logits).probs for logits in outputs[:2])).probs

    def loss(*arguments):
        new_state, metrics = step(*arguments)
        return jax.tree.leaves(new_state), metrics

    for function, arguments in [
        (loss, (state, babn.Batch(images, rows, rows, rows), KEY)),
        (predict, (KEY, variables, images)),
    ]:
        exported = jax.export.export(jax.jit(function), platforms=[platform])(*arguments)
        assert exported.platforms == (platform,) and "bf16" in exported.mlir_module()


@pytest.mark.parametrize("shape", [(3, 3, 8, 16), (1, 1, 4, 12), (3, 3, 1, 9)])
def test_orthogonalising_maps_each_singular_value_through_the_quintic(shape):
    update = np.random.default_rng(0).normal(size=shape) * np.geomspace(1e-5, 1e-2, shape[-1])
    left, values, right = np.linalg.svd(update.reshape(-1, shape[-1]), full_matrices=False)
    values = values / np.linalg.norm(values)
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    expected = (left * values @ right).reshape(shape)
    np.testing.assert_allclose(orthogonalise(jnp.float32(update)), expected, atol=1e-4)
    assert not orthogonalise(jnp.zeros(shape)).any()
