import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ROOT, reference_case

import babn_jax as babn
from babn_jax.models.backbones.shallow import Group
from babn_jax.models.dropout import QuickDropout
from babn_jax.models.layers import Conv, Dropout, Mode
from babn_jax.tasks.classification.import_torch import import_state_dict
from babn_jax.tasks.classification.initial_weights import variable_shapes
from babn_jax.uncertainty.sampling import find_sites
from babn_jax.xla.arithmetic import convolve, cpu_has_bfloat16

CASES = sorted(path.stem for path in (ROOT / "tests" / "reference").glob("*.npz"))


@pytest.mark.parametrize("name", CASES)
def test_an_imported_model_matches_the_authors(name, tmp_path):
    state, images, expected = reference_case(name)
    import_state_dict({f"module.{key}": value for key, value in state.items()}, tmp_path)
    run = babn.load(tmp_path)
    for found, wanted in zip(run.forward(images), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)
    assert run.config.data.mean[0] == (0.485 if name.startswith("imagenet") else 0.4914)


@pytest.mark.parametrize("name", ["cifar_resnet20", "cifar_resnext11"])
def test_the_fast_path_agrees_with_the_plain_forward(tmp_path, name):
    import_state_dict(reference_case(name)[0], tmp_path)
    run, images = (
        babn.load(tmp_path),
        np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8),
    )
    plain = run.forward((images / 255 - run.config.data.mean) / run.config.data.std)
    answer = run.predict(images)
    np.testing.assert_allclose(
        answer.perception_probs, jax.nn.softmax(plain.perception_logits), atol=1e-5
    )
    np.testing.assert_allclose(answer.attention_map, plain.attention_map, atol=1e-4)
    assert (answer.epistemic < 1e-6).all() and (answer.attention_std == 0).all()
    assert any("no dropout" in note for note in run.notes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("layer2.1.bn1.bias"), "missing: layer2.1.bn1.bias"),
        (lambda state: state.update({"extra.weight": np.zeros(1)}), "surplus: extra.weight"),
        (lambda state: state.update({"layer1.0.se.fc.0.weight": np.zeros(1)}), "SE-ResNet"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, change, message):
    state = reference_case("cifar_resnet20")[0] | {"bn1.num_batches_tracked": np.zeros(())}
    change(state)
    with pytest.raises(babn.BabnError, match=message):
        import_state_dict(state, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("zipped", [True, False])
def test_checkpoint_files_are_read_without_running_code(tmp_path, zipped):
    torch = pytest.importorskip("torch")
    from babn_jax.tasks.classification.import_torch import read_checkpoint

    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    state = {"module.fc.weight": torch.eye(2)}
    for name, content in {
        "full": {"epoch": 3, "state_dict": state},
        "bare": state,
        "bad": Payload(),
    }.items():
        torch.save(content, tmp_path / name, _use_new_zipfile_serialization=zipped)
    for name in ("full", "bare"):
        assert read_checkpoint(tmp_path / name)["module.fc.weight"].tolist() == [[1, 0], [0, 1]]
    with pytest.raises(babn.BabnError, match="more than tensors"):
        read_checkpoint(tmp_path / "bad")
    assert not (tmp_path / "ran").exists()


def test_the_papers_model_has_its_parameters_and_dropout_sites():
    def build(**changes):
        return babn.build_classifier(
            babn.load_config("abn_resnet").model.model_copy(update=changes), 100
        )

    def mask_shapes(model):
        images = np.zeros((2, 32, 32, 3), np.float32)
        sites, _ = find_sites(model.init, jax.random.key(0), (images,))
        return [site.shape for site in sites]

    shapes = variable_shapes(build(), 32)
    assert (
        sum(shape.size for name, shape in shapes.items() if name.startswith("params")) == 3_056_786
    )
    assert mask_shapes(build(depth=8)) == [(1, 16, 16, 64), (1, 8, 8, 64)]
    everywhere = build(depth=8, dropout_sites="everywhere", dropout_unit="channel", attention=False)
    assert mask_shapes(everywhere) == [(1, 1, 1, 16), (1, 1, 1, 32), (1, 1, 1, 64)]


@pytest.mark.parametrize(
    ("height", "width", "outputs", "side", "stride"),
    [
        (8, 8, 40, 3, 1),
        (6, 7, 32, 3, 1),
        (2, 2, 32, 3, 1),
        (33, 30, 32, 3, 1),
        (5, 5, 1, 3, 1),
        (5, 4, 8, 1, 2),
        (3, 3, 40, 1, 1),
    ],
)
def test_the_cpu_convolutions_and_their_gradients_match_the_direct_ones(
    height, width, outputs, side, stride
):
    random = np.random.default_rng(0)
    x = random.standard_normal((3, height, width, 32), np.float32)
    kernel = random.standard_normal((side, side, 32, outputs), np.float32) / 17

    def results(arithmetic):
        def function(x, kernel):
            y = convolve(x, kernel, stride, 1, arithmetic, train=True)
            return jnp.sin(y).sum(), y

        return jax.tree.leaves(jax.jit(jax.grad(function, (0, 1), has_aux=True))(x, kernel))

    for fast, direct in zip(results("winograd"), results("float32"), strict=True):
        # The case of several tiles sums 15 times as many pixels, so its bound is relative.
        bound = 3e-5 * np.abs(direct).max() if height > 8 else 3e-4
        np.testing.assert_allclose(fast, direct, atol=bound)


@pytest.mark.skipif(not cpu_has_bfloat16(), reason="needs a CPU with bfloat16")
@pytest.mark.parametrize("side", [8, 6, 2])
def test_bfloat16_winograd_and_its_gradients_are_within_two_percent(side):
    random = np.random.default_rng(0)
    x, dy = random.standard_normal((2, 3, side, side, 32), np.float32)
    kernel = random.standard_normal((3, 3, 32, 32), np.float32)

    @functools.partial(jax.jit, static_argnums=0)
    def results(arithmetic):
        y, backward = jax.vjp(lambda x, k: convolve(x, k, 1, 1, arithmetic, True), x, kernel)
        return y, *backward(dy), convolve(x, kernel, 1, 1, arithmetic)

    for fast, direct in zip(results("winograd_bfloat16"), results("float32"), strict=True):
        assert fast.dtype == np.float32
        assert np.linalg.norm(fast - direct) < 0.02 * np.linalg.norm(direct)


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


@pytest.mark.parametrize("rate", [0.05, 0.3])
def test_training_masks_have_their_rate_and_no_pattern(rate):
    def kept(seed, **options):
        layer = QuickDropout(rate, deterministic=False, **options)
        return np.asarray(
            layer.apply({}, jnp.ones((64, 64, 64)), rngs={"dropout": jax.random.key(seed)})
        )

    first = kept(0)
    np.testing.assert_allclose(np.unique(first), [0, 1 / (1 - rate)], rtol=1e-6)
    assert np.mean(first == 0) == pytest.approx(rate, abs=0.003)
    for other in [kept(1), *(np.roll(first, 1, axis) for axis in range(3))]:
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.008  # four deviations
    assert not np.ptp(kept(0, broadcast_dims=(1,)), axis=1).any()


def test_batch_norm_trains_as_pytorchs_does():
    x = np.random.default_rng(0).normal(2, 3, (4, 2, 2, 1)).astype(np.float32)
    layer = Conv(1, 1, kernel_init=jax.nn.initializers.ones)
    y, changed = layer.apply(
        layer.init(jax.random.key(0), x, Mode()), x, Mode(train=True), mutable="batch_stats"
    )
    np.testing.assert_allclose(y, (x - x.mean()) / np.sqrt(x.var() + 1e-5), atol=1e-5)
    stats = changed["batch_stats"]["norm"]
    np.testing.assert_allclose(
        [stats["mean"][0], stats["var"][0]], [0.1 * x.mean(), 0.9 + 0.1 * x.var(ddof=1)], 1e-5
    )


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "configs").glob("[a-z]*.py")))
def test_every_preset_loads_and_all_but_the_papers_calibrate(name):
    config = babn.load_config(name)
    assert config == babn.load_config(ROOT / "configs" / f"{name}.py")
    if not config.is_regression:
        assert babn.build_classifier(config.model, 10).attention is not None
        assert (config.data.calibration > 0) == (name != "abn_resnet")
