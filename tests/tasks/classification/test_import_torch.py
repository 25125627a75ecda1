import importlib
import os

import jax
import numpy as np
import pytest
from helpers import ROOT, reference_case

import babn_jax as babn
from babn_jax.tasks.classification.import_torch import import_state_dict, read_checkpoint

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
    # CI installs PyTorch, so there its absence is a failure.
    torch = (importlib.import_module if "CI" in os.environ else pytest.importorskip)("torch")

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
