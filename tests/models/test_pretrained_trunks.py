"""Our trunks against those of `transformers`, in float64, on weights that it draws and saves."""

import importlib
import json
import os

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from transformers_helpers import write_dinov2

import babn_jax as babn
from babn_jax.models.layers import Mode
from babn_jax.tasks.pictures.architecture import recognise, with_architecture
from babn_jax.tasks.pictures.initial_weights import initial_variables

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
SMALL = {
    "hidden_size": 24,
    "num_hidden_layers": 4,
    "num_attention_heads": 3,
    "patch_size": 4,
    "image_size": 20,
}
KINDS = {
    "Dinov2Model": SMALL,
    "Dinov2ForImageClassification": SMALL | {"use_swiglu_ffn": True},
    "Dinov2WithRegistersModel": SMALL | {"num_register_tokens": 2},
    "ViTForImageClassification": SMALL | {"intermediate_size": 37},
    "ViTModel": SMALL | {"intermediate_size": 37, "qkv_bias": False},
}


def peer(name):
    """CI installs these, so there their absence is a failure."""
    return (importlib.import_module if "CI" in os.environ else pytest.importorskip)(name)


def saved_reference(kind, settings, folder):
    torch, model_class = peer("torch"), getattr(peer("transformers"), kind)
    torch.manual_seed(0)
    model = model_class(model_class.config_class(**settings)).eval().requires_grad_(False)
    for values in model.parameters():
        values += 0.2 * torch.randn_like(values) / max(1, values[0].numel() / 24) ** 0.5
    model.save_pretrained(folder)
    return model.base_model.double()


def our_trunk(folder, images, **changes):
    settings = {"model.start_from": str(folder), "data.image_size": images.shape[1]} | changes
    config = with_architecture(babn.load_config("pictures").replace(settings), folder / "no run")
    model = babn.build_classifier(config.model, 2)
    variables = initial_variables(config, model, None, ("a", "b")).variables
    return jax.jit(lambda v: model.apply(v, images, Mode(), method="trunk_features"))(variables)


@pytest.mark.parametrize(("side", "tuned"), [(12, 0), (28, 2)])
@pytest.mark.parametrize("kind", KINDS)
def test_a_transformer_matches_its_reference_at_any_size(tmp_path, kind, side, tuned):
    reference = saved_reference(kind, KINDS[kind], tmp_path)
    images = np.random.default_rng(0).standard_normal((2, side, side, 3), np.float32)
    resizes = {"interpolate_pos_encoding": True} if kind.startswith("ViT") else {}
    pixels = peer("torch").tensor(images).permute(0, 3, 1, 2).double()
    theirs = reference(pixels, output_hidden_states=True, **resizes)
    patches = theirs.last_hidden_state + reference.layernorm(theirs.hidden_states[3])
    ours = our_trunk(tmp_path, images, **{"model.tuned_blocks": tuned})
    np.testing.assert_allclose(ours.summary, theirs.last_hidden_state[:, 0], atol=1e-4)
    np.testing.assert_allclose(
        ours.patches.reshape(2, -1, 24), patches[:, -((side // 4) ** 2) :], atol=1e-4
    )


def test_a_resnet_of_transformers_matches_its_reference(tmp_path):
    settings = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}
    reference = saved_reference("ResNetForImageClassification", settings, tmp_path)
    images = np.random.default_rng(0).standard_normal((1, 32, 32, 3), np.float32)
    theirs = reference(
        peer("torch").tensor(images).permute(0, 3, 1, 2).double(), output_hidden_states=True
    )
    expected = theirs.hidden_states[3].permute(0, 2, 3, 1).numpy()
    np.testing.assert_allclose(our_trunk(tmp_path, images), expected, atol=1e-5 * expected.max())


@pytest.mark.parametrize("kind", ["deit", "vit_mae", "convnext", None])
def test_any_other_architecture_is_refused_by_name(tmp_path, kind):
    write_dinov2(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
    if kind is None:
        save_file({"stem.weight": np.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(babn.BabnError, match=kind or "stem.weight"):
        recognise(str(tmp_path))


def test_a_layer_that_we_lack_is_not_dropped_silently(tmp_path):
    file = write_dinov2(tmp_path) / "model.safetensors"
    save_file(load_file(file) | {"norm_pre.weight": np.ones(32, np.float32)}, file)
    with pytest.raises(babn.BabnError, match="no place for norm_pre"):
        our_trunk(tmp_path, np.zeros((1, 16, 16, 3), np.float32))
