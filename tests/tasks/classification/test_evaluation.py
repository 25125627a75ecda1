import json
import os
import re
import shutil
import subprocess
import urllib.parse

import numpy as np
import pytest
from helpers import TINY, babn, read_rows, write_pictures
from PIL import Image

import babn_jax
from babn_jax.tasks.classification.classifier import Classifier

NAMES = ["<script>document.title='ran'<script>", "花 & =1+1", "ورد" * 30]


@pytest.fixture(scope="module")
def evaluated(picture_run, tmp_path_factory):
    """The run with awkward class names, scored with blank frames as its unfamiliar images."""
    root = tmp_path_factory.mktemp("evaluated")
    folder = shutil.copytree(picture_run, root / "run")
    settings = json.loads((folder / "settings.json").read_text())
    (folder / "settings.json").write_text(json.dumps(settings | {"class_names": NAMES}))
    write_pictures(root / "data", {"a": 5, "b": 4, "c": 4}, seed=7)
    for plain, name in zip("abc", NAMES, strict=True):
        (root / "data" / plain).rename(root / "data" / name)
    (root / "blank").mkdir()
    for level in (0, 128, 255):
        Image.new("L", (9, 9), level).save(root / "blank" / f"{level}.png")
    assert babn("eval", "--workdir", folder, "--data", root / "data", "--ood", root / "blank") == 0
    return folder


def test_the_metrics_agree_with_the_rows_and_with_python(evaluated):
    results, rows = (
        json.loads((evaluated / "metrics.json").read_text()),
        read_rows(evaluated / "predictions.csv"),
    )
    answer = babn_jax.load(evaluated).predict([row["path"] for row in rows])
    labels = np.array([NAMES.index(row["true_label"]) for row in rows])
    assert results["count"] == len(rows) == 13
    assert (
        results["top1"]
        == results["ablation"]["entropy rule"]["top1"]
        == np.mean(answer.label == labels)
        > 0.9
    )
    assert results["nll"] == pytest.approx(
        -np.log(answer.probs[range(13), labels]).mean(), abs=1e-5
    )
    assert results["nll"] != results["before_temperature"]["nll"]
    assert (
        results["unfamiliar"]["scores"]["feature distance"]["auroc"] == 1
        and results["unfamiliar"]["accepted"] == 0
    )


def test_a_moved_run_is_evaluated_again_unless_its_labels_were_corrected(
    evaluated, tmp_path, capsys
):
    folder = shutil.copytree(evaluated, tmp_path / "moved")
    command = "eval", "--workdir", folder, "--data", evaluated.parent / "data"
    assert babn(*command) == 0
    sheet = folder / "predictions.csv"
    corrected = sheet.read_bytes().replace(f",{NAMES[2]},".encode(), f",{NAMES[1]},".encode(), 1)
    sheet.write_bytes(corrected)
    assert babn(*command) == 1 and "typed labels" in capsys.readouterr().err
    assert sheet.read_bytes() == corrected


@pytest.mark.skipif(
    not shutil.which("chromium") and "CI" not in os.environ, reason="needs Chromium"
)
@pytest.mark.parametrize("width", [360, 1300])
def test_the_report_works_offline_in_a_browser(evaluated, tmp_path, width):
    probe = """<iframe id=page src="%s" width=%d onload="
        const inner = page.contentDocument, root = inner.documentElement;
        document.body.textContent = 'RESULT' + encodeURIComponent(JSON.stringify({
            overflow: root.scrollWidth - root.clientWidth, scripts: inner.scripts.length,
            text: inner.body.innerText,
            images: [...inner.images].map(image => image.src.startsWith('data:') && image.naturalWidth > 0)
        }))"></iframe>"""
    (tmp_path / "probe.html").write_text(probe % ((evaluated / "report.html").as_uri(), width))
    quiet = [
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    sandbox = ["--no-sandbox"] * (os.geteuid() == 0)
    command = [
        "chromium",
        "--headless",
        *quiet,
        *sandbox,
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path}/profile",
    ]
    page = subprocess.run(
        [*command, "--dump-dom", (tmp_path / "probe.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    seen = json.loads(urllib.parse.unquote(re.search(r"RESULT([^<]+)", page.stdout)[1]))
    assert (
        seen["overflow"] <= 0
        and seen["scripts"] == 0
        and len(seen["images"]) > 10
        and all(seen["images"])
    )
    assert all(name in seen["text"] for name in NAMES)
    places = [
        seen["text"].index(words)
        for words in ("decided", "get through", "confused", "trusted?", "NLL")
    ]
    assert places == sorted(places) and "Top-5" not in seen["text"]


def test_classes_are_matched_by_name(picture_run, tmp_path, capsys):
    data = write_pictures(tmp_path / "data", {"b": 1, "c": 1}, seed=8)
    assert babn_jax.evaluate(picture_run, data, out=tmp_path)["top1"] == 1
    write_pictures(data, {"d": 1}, seed=8)
    assert babn("eval", "--workdir", picture_run, "--data", data, "--out", tmp_path) == 1
    assert "does not know these classes: d." in capsys.readouterr().err


def test_without_a_test_part_only_held_out_pictures_are_scored(pictures, tmp_path, capsys):
    plain = [*TINY, "--config.model.attention=False", "--config.model.dropout_rate=0"]
    assert babn("train", *plain, "--data", pictures / "train", "--workdir", tmp_path / "plain") == 0
    assert babn("compare", tmp_path / "plain", "--out", tmp_path / "side.html") == 0
    results = json.loads((tmp_path / "plain" / "metrics.json").read_text())
    assert 72 <= results["count"] <= 78 and not any(
        "trained on" in note for note in results["notes"]
    )
    assert (
        "no dropout" in capsys.readouterr().out
        and "perception, MC" in (tmp_path / "side.html").read_text()
    )
    run = babn_jax.load(tmp_path / "plain")
    answer = run.predict(np.zeros((1, 5, 7, 1), np.uint8))
    assert isinstance(run, Classifier) and answer.attention_map is None
    assert (
        answer.evidence_map.shape == (1, 8, 8)
        and "deletion" in results["maps"]["scores"]["evidence"]
    )
