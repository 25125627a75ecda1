import shutil

import jax
import numpy as np
import pytest
from helpers import babn, compilations, read_rows, snapshot, square
from PIL import Image
from scipy.special import entr, softmax

import babn_jax
from babn_jax.tasks.classification.classifier import Classifier

IMAGES = np.stack([square(n % 3, np.random.default_rng(n)) for n in range(11)])


@pytest.fixture(scope="module")
def run(picture_run):
    return babn_jax.load(picture_run)


def test_every_field_follows_from_the_samples(run):
    answer = run.predict(IMAGES, seed=4)
    outputs, _ = run.predictor(10).sampler.samples(IMAGES, seed=4)
    assert all(
        np.ptp(values, axis=0).max() > 1e-3 for values in outputs
    )  # dropout is on in both branches
    samples = np.stack(
        [
            softmax(np.float64(logits) / t, axis=-1)
            for logits, t in zip(outputs, run.temperature, strict=False)
        ]
    )
    means = samples.mean(axis=1)
    branch = np.where(entr(means[0]).sum(-1) < entr(means[1]).sum(-1), 0, 1)
    probs, aleatoric = means[branch, range(11)], entr(samples).sum(-1).mean(1)[branch, range(11)]
    total, maps = entr(probs).sum(-1), outputs.attention_map
    expected = [
        probs,
        probs.argmax(-1),
        branch,
        total,
        aleatoric,
        total - aleatoric,
        maps.mean(0),
        maps.std(0),
    ]
    for found, wanted in zip(answer, expected, strict=False):
        np.testing.assert_allclose(found, wanted, atol=1e-5)
    assert [ord(run.class_names[label]) % 3 for label in answer.label] == [n % 3 for n in range(11)]


def test_the_mirror_image_is_averaged_in_by_the_same_sampled_networks(run):
    config = run.config.replace({"predict.mirror": True})
    both = Classifier(run.settings.model_copy(update={"config": config}), run.variables, {})
    found = both.predictor(10).sampler.samples(IMAGES, seed=4)[0]
    plain, mirrored = (
        run.predictor(10).sampler.samples(view, seed=4)[0] for view in (IMAGES, IMAGES[:, :, ::-1])
    )
    mirrored = mirrored._replace(attention_map=mirrored.attention_map[..., ::-1])
    for average, first, second in zip(found, plain, mirrored, strict=True):
        np.testing.assert_allclose(average, (first + second) / 2, atol=1e-4)


def test_an_answer_ignores_its_company_and_compiles_nothing_new(run):
    before, together = jax.tree.map(np.copy, run.variables), run.predict(IMAGES)
    with compilations() as seen:
        alone = run.predict(IMAGES[7:8])
        among_white = run.predict(
            np.concatenate([np.full_like(IMAGES, 255).repeat(60, 0), IMAGES[7:8]])
        )
        other_seed = run.predict(IMAGES, seed=1)
    assert not seen
    for field in range(len(alone)):
        np.testing.assert_allclose(
            [alone[field][0], among_white[field][-1]], [together[field][7]] * 2, atol=1e-6
        )
    assert not np.allclose(other_seed.attention_map, together.attention_map)
    jax.tree.map(np.testing.assert_array_equal, before, run.variables)


@pytest.mark.parametrize("images", [np.float32(IMAGES), IMAGES[0], IMAGES[:0], ["missing.png"]])
def test_bad_images_get_a_message(run, images):
    with pytest.raises(babn_jax.BabnError):
        run.predict(images)


def test_rows_do_not_depend_on_batch_or_order_and_the_folder_can_move(
    picture_run, pictures, tmp_path
):
    files, moved = (
        sorted((pictures / "test").rglob("*.png"))[::3],
        shutil.copytree(picture_run, tmp_path / "moved"),
    )
    tables = []
    for folder, size, order in [
        (picture_run, 1, files),
        (picture_run, 4, files[::-1]),
        (moved, 32, files),
    ]:
        assert (
            babn(
                "predict",
                "--workdir",
                folder,
                *order,
                "--batch-size",
                size,
                "--out",
                tmp_path / "out.csv",
            )
            == 0
        )
        tables.append(sorted(read_rows(tmp_path / "out.csv"), key=lambda row: row["path"]))
    assert tables[0] == tables[1] == tables[2]
    assert (
        ",".join(tables[0][0])
        == "path,label,confidence,entropy,aleatoric,epistemic,branch,decision,reason"
    )
    assert sum(row["decision"] == "accept" for row in tables[0]) >= 7


def test_odd_files_get_reasons_and_the_rest_go_on(picture_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(IMAGES[0]).resize((48, 32), 0).save("=1+1.png")
    Image.new("RGB", (20, 20), "white").save("blank.png")
    (tmp_path / "broken.jpg").write_bytes(b"\xff\xd8 nothing")
    assert babn("predict", "--workdir", picture_run, ".", "--out", "out.csv", "--maps", "maps") == 3
    rows = read_rows(tmp_path / "out.csv")
    assert [row["path"] for row in rows] == ["'=1+1.png", "blank.png", "broken.jpg"]
    assert [row["reason"].split(":")[0] for row in rows[1:]] == ["unfamiliar", "unreadable"]
    with Image.open(next((tmp_path / "maps").glob("*=1+1*"))) as drawn:
        assert drawn.size == (48, 32)
    for inputs in ("out.csv", "."):  # the list reads back, and the overlays are not inputs
        assert (
            babn(
                "predict", "--workdir", picture_run, inputs, "--out", "again.csv", "--maps", "maps"
            )
            == 3
        )
        assert read_rows(tmp_path / "again.csv") == rows


def test_a_bound_that_the_data_cannot_support_sends_all_to_review(
    picture_run, pictures, tmp_path, capsys
):
    assert (
        babn(
            "predict",
            "--workdir",
            picture_run,
            pictures / "test",
            "--max-error",
            0.001,
            "--out",
            tmp_path / "out.csv",
        )
        == 0
    )
    assert {row["decision"] for row in read_rows(tmp_path / "out.csv")} == {"review"}
    assert "It would take about" in capsys.readouterr().out


def test_an_input_or_a_run_file_is_never_written_over(picture_run, pictures, capsys):
    before = snapshot(pictures), snapshot(picture_run)
    for out in (pictures / "test" / "a" / "1_0.png", picture_run / "settings.json"):
        assert babn("predict", "--workdir", picture_run, pictures / "test", "--out", out) == 1
        assert "would destroy" in capsys.readouterr().err
    assert before == (snapshot(pictures), snapshot(picture_run))
