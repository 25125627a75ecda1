import numpy as np
from helpers import (
    babn,
    reference_case,
    weights,
    write_pictures,
)
from safetensors.numpy import save_file

import babn_jax
from babn_jax.runs.folder import read_seen
from babn_jax.tasks.pictures.initial_weights import initial_variables


def test_fine_tuning_keeps_the_trunk_and_holds_out_nothing_that_the_parent_saw(
    picture_run, pictures, tmp_path
):
    more = write_pictures(tmp_path / "more", {"a": 20, "d": 20}, seed=3)
    flags = [
        "--config.train.epochs=1",
        "--config.model.frozen_trunk=True",
        "--config.predict.samples=10",
        "--config.seed=1",
    ]
    assert (
        babn(
            "train",
            "--start-from",
            picture_run,
            "--data",
            pictures,
            more,
            *flags,
            "--workdir",
            tmp_path / "run",
        )
        == 0
    )
    parent, child = weights(picture_run), weights(tmp_path / "run")
    assert all((child[name] == parent[name]).all() for name in parent if "/trunk/" in name)
    assert child["params/classifier/bias"].shape == (4,)
    assert not read_seen(tmp_path / "run", "certification") & read_seen(picture_run, "train")
    assert read_seen(tmp_path / "run", "calibration", "certification") > read_seen(
        picture_run, "certification"
    )


def test_pretrained_weights_start_both_last_stages_at_one_scale(tmp_path):
    state = reference_case("imagenet_resnet18")[0]
    plain = {name: value for name, value in state.items() if "att" not in name}
    save_file(plain, tmp_path / "resnet.safetensors")
    config = babn_jax.load_config("pictures_resnet").replace(
        {"model.start_from": str(tmp_path / "resnet.safetensors"), "model.depth": 18}
    )
    model = babn_jax.build_classifier(config.model, 2)
    variables = initial_variables(config, model, None, ("a", "b")).variables
    for stage in ("attention", "perception"):
        np.testing.assert_array_equal(
            variables["params"][stage]["blocks_1"]["conv2"]["kernel"],
            8 * state["layer4.1.conv2.weight"].transpose(2, 3, 1, 0),  # from filters of length 1
        )
