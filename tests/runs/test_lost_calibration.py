import shutil

import pytest
from safetensors.numpy import load_file

from babn_jax.tasks import train


@pytest.mark.parametrize("fixture", ["picture_run", "table_run"])
def test_weights_without_a_calibration_are_calibrated_and_not_trained_again(
    fixture, request, tmp_path, monkeypatch
):
    original = request.getfixturevalue(fixture)
    folder = shutil.copytree(original, tmp_path / "run")
    config = train.load(folder).config
    (folder / "calibration.safetensors").unlink()
    monkeypatch.setattr(train, "run_job", lambda *_: pytest.fail("It trained again."))
    train.train(config, folder)
    for name in ("weights.safetensors", "calibration.safetensors"):
        found, wanted = (load_file(each / name) for each in (folder, original))
        assert found.keys() == wanted.keys()
        assert all(found[key] == pytest.approx(wanted[key], nan_ok=True) for key in wanted)
    assert (folder / "log.jsonl").read_bytes() == (original / "log.jsonl").read_bytes()
