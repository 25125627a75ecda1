import json

import huggingface_hub
import pytest
from helpers import babn, reference_case
from huggingface_hub.errors import EntryNotFoundError
from safetensors.numpy import save_file

from babn_jax.runs import pretrained

COMMIT = "c0ffee" * 6 + "0123"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stands for Hugging Face's client, and lists what it was asked for."""
    file, asked = tmp_path / "snapshots" / COMMIT / "model.safetensors", []
    file.parent.mkdir(parents=True)
    state, *_ = reference_case("imagenet_resnet18")
    save_file({name: value for name, value in state.items() if "att" not in name}, file)

    def download(repository, name, revision):
        if name != "model.safetensors":
            raise EntryNotFoundError(name)
        asked.append((repository, name, revision))
        if repository != "owner/resnet":
            raise ConnectionError
        return str(file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    pretrained.download.cache_clear()
    return asked


def train(pictures, folder, origin):
    small = ["--config.data.image_size=16", "--config.train.epochs=1", "--config.train.views=1"]
    return babn(
        "train", "--data", pictures / "test", "--start-from", origin, *small, "--workdir", folder
    )


def test_a_revision_can_be_pinned_and_its_commit_is_recorded(hub, pictures, tmp_path):
    for _ in range(2):  # repeating the command keeps the record
        assert train(pictures, tmp_path / "run", "owner/resnet@v2") == 0
        assert (
            json.loads((tmp_path / "run" / "settings.json").read_text())["start_revision"] == COMMIT
        )
    assert hub == [("owner/resnet", "model.safetensors", "v2")]


def test_a_failed_download_says_which_file_to_get(hub, pictures, tmp_path, capsys):
    assert train(pictures, tmp_path / "run", "owner/other") == 1
    assert "owner/other/resolve/main/model.safetensors" in capsys.readouterr().err
