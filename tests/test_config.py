import pytest
from helpers import ROOT

import babn_jax as babn


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "configs").glob("[a-z]*.py")))
def test_every_preset_loads_and_all_but_the_papers_calibrate(name):
    config = babn.load_config(name)
    assert config == babn.load_config(ROOT / "configs" / f"{name}.py")
    if config.model.backbone != "mlp":
        assert babn.build_classifier(config.model, 10).attention is not None
        assert (config.data.calibration > 0) == (name != "abn_resnet")
