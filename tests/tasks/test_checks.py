import jax
import numpy as np
import pytest
from helpers import ROOT, babn

import babn_jax
from babn_jax.runs.folder import Settings, claim, read_settings
from babn_jax.tasks.checks import check_config
from babn_jax.tasks.choice import task_for
from babn_jax.training.augmentation import augmentation


@pytest.mark.parametrize(
    ("preset", "changes", "message"),
    [
        (
            "abn_resnet",
            {"model.members": 3},
            "model.members does not apply to the backbone 'resnet'",
        ),
        ("abn_resnet", {"model.widths": (8, 8, 8)}, "model.widths does not apply"),
        ("abn_resnet", {"model.activation": "silu"}, "model.activation does not apply"),
        ("abn_resnet", {"train.head_learning_rate": 0.1}, "the optimiser 'sgd'"),
        ("abn_resnet", {"model.frozen_trunk": True, "model.dropout_sites": "everywhere"}, "frozen"),
        ("abn_resnet", {"model.attention": False, "predict.rule": "mean"}, "without attention"),
        ("abn_resnet", {"data.sources": "gap"}, "reads pictures"),
        ("quickstart", {"model.backbone": "vit", "model.tuned_blocks": 1}, "not frozen"),
        ("pictures", {"train.resolutions": 112}, "a frozen trunk"),
        ("pictures", {"data.target": "y", "data.good": "a"}, "does not apply to a number"),
        ("quickstart", {"model.depth": 20}, "the backbone 'shallow'"),
        ("quickstart", {"train.milestones": 0.3}, "a linear schedule"),
        (
            "quickstart",
            {"train.optimizer": "adamw", "train.momentum": 0.5},
            "the optimiser 'adamw'",
        ),
        ("quickstart", {"train.steps": 20}, "train.epochs is set"),
        ("quickstart", {"model.backbone": "mlp"}, "reads tables"),
        ("quickstart", {"model.backbone": "resnext2"}, "Did you mean 'resnext'"),
        ("regression_gap", {"train.cutout": 4}, "train.cutout does not apply to a table"),
        ("regression_gap", {"train.optimizer": "muon"}, "does not apply to a table"),
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused(preset, changes, message):
    with pytest.raises(babn_jax.BabnError, match=message):
        check_config(babn_jax.load_config(preset).replace(changes))


@pytest.mark.parametrize("file", sorted((ROOT / "configs").glob("[a-z]*.py")), ids=lambda f: f.stem)
def test_every_preset_passes_and_still_does_with_another_optimiser(file):
    config = babn_jax.load_config(file)
    config = config.replace({"data.target": "y"}) if file.stem == "table" else config
    for changes in ({}, {"train.optimizer": "sgd"}, {"train.optimizer": "adamw"}):
        assert check_config(config.replace(changes)) is None


def test_a_table_preset_without_a_table_gets_a_message(tmp_path, capsys):
    assert babn("train", "--config", "table", "--target", "y", "--workdir", tmp_path / "run") == 1
    assert "Pass --data TABLE.csv" in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_the_config_of_a_run_can_train_another(tmp_path):
    config = babn_jax.load_config("abn_fast").replace({"model.attention": False})
    claim(tmp_path, Settings(config=config))
    assert check_config(read_settings(tmp_path).config) is None


@pytest.mark.parametrize("change", [{"data.target": "y"}, {"model.frozen_trunk": True}])
def test_mixing_is_refused_where_it_cannot_work_and_a_preset_does_without(change, tmp_path):
    config = babn_jax.load_config("abn_strong").replace(change | {"train.resolutions": ()})
    with pytest.raises(babn_jax.BabnError, match=r"train\.mixup does not apply"):
        check_config(config.replace({"train.mixup": 0.3}))
    config = task_for(config).complete(config, tmp_path)
    check_config(config)
    targets = None if config.model.frozen_trunk else np.zeros(2)  # a stored view has none
    batch = babn_jax.Batch(np.zeros((2, 32, 32, 3), np.uint8), targets, np.arange(2), 0)
    assert augmentation(config, 32)(jax.random.key(0), batch).targets is targets


def test_only_the_papers_presets_leave_the_map_free_and_they_take_a_transformer():
    presets = {
        file.stem: babn_jax.load_config(file) for file in (ROOT / "configs").glob("[a-z]*.py")
    }
    free = {name for name, config in presets.items() if not config.train.positive_map}
    assert free == {"abn_resnet", "abn_wide_resnet", "abn_densenet", "abn_resnext"}
    check_config(presets["abn_resnet"].replace({"model.backbone": "vit"}))
