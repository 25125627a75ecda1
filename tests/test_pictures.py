import shutil

import numpy as np
import pytest
from helpers import write_pictures
from PIL import Image

from babn_jax import BabnError
from babn_jax.config import Data
from babn_jax.data.pictures import reading as pictures
from babn_jax.data.sources import read_images
from babn_jax.data.splits import split
from babn_jax.report.overlays import overlay
from babn_jax.tasks.classification.decisions import overlay_name

DATA = Data(image_size=16)
GRADIENT = np.tile(np.linspace(0, 1, 16), (16, 1))


def test_every_exif_orientation_comes_out_upright(tmp_path):
    upright = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
    turned = upright.swapaxes(0, 1)
    stored = [
        upright,
        upright[:, ::-1],
        upright[::-1, ::-1],
        upright[::-1],
        turned,
        turned[::-1],
        turned[::-1, ::-1],
        turned[:, ::-1],
    ]
    for orientation, pixels in enumerate(stored, 1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(pixels).save(tmp_path / "picture.png", exif=exif)
        np.testing.assert_array_equal(pictures.open_picture(tmp_path / "picture.png", 16), upright)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.PNG", "I;16"),
        ("a.tif", "F"),
        ("a.TIFF", "CMYK"),
        ("a.bmp", "P"),
        ("a.webp", "RGB"),
        ("a.Jpg", "L"),
        ("a.png", "LA"),
    ],
)
def test_a_gradient_survives_every_format_and_mode(tmp_path, name, mode):
    deep = {"I;16": np.uint16(GRADIENT * 65535), "F": np.float32(GRADIENT)}
    picture = (
        Image.fromarray(deep[mode])
        if mode in deep
        else Image.fromarray(np.uint8(GRADIENT * 255)).convert(mode)
    )
    picture.save(tmp_path / name)
    (found,) = pictures.find_pictures(tmp_path)
    np.testing.assert_allclose(
        pictures.read_picture(found, DATA) / 255, np.dstack([GRADIENT] * 3), atol=0.03
    )


def test_sixteen_bit_pictures_keep_their_brightness_relative_to_each_other(tmp_path):
    for name, level in {"dark": 20_000, "bright": 60_000}.items():
        Image.fromarray(np.full((4, 4), level, np.uint16)).save(tmp_path / f"{name}.png")
        assert pictures.read_picture(tmp_path / f"{name}.png", DATA).mean() == pytest.approx(
            level / 257, abs=1
        )


def test_transparency_shows_white(tmp_path):
    Image.new("RGBA", (1, 1), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    assert (pictures.read_picture(tmp_path / "clear.png", DATA) == 255).all()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    Image.new("1", (11_000, 11_000)).save(tmp_path / "huge.png")
    (tmp_path / "header.png").write_bytes((tmp_path / "huge.png").read_bytes()[:100])
    with pytest.raises(BabnError, match="more than 120,000,000 pixels"):
        pictures.read_picture(tmp_path / "header.png", DATA)


@pytest.mark.parametrize("crop", [None, 0.875])
def test_the_overlay_lies_on_its_object(crop):
    scene = np.zeros((100, 300, 3), np.uint8)
    scene[20:40, 160:180] = 255
    picture, box = Image.fromarray(scene), pictures.seen_box((300, 100), crop)
    seen = pictures.fit(picture, Data(image_size=32, crop=crop))[..., 0] / 255
    red = np.asarray(overlay(Image.new("RGB", picture.size), seen, box))[..., 0]
    rows, columns = np.nonzero(red > 140)
    assert (rows.mean(), columns.mean()) == pytest.approx((29.5, 169.5), abs=2)
    assert (red[:, :100].std() > 20) == (crop is not None)  # hatched where it was cropped off


def test_a_flat_map_looks_flat():
    drawn = np.asarray(overlay(Image.new("RGB", (16, 16)), 0.5 + 0.01 * GRADIENT), float)
    assert np.ptp(drawn, axis=(0, 1)).max() <= 4


def test_overlay_names_differ_and_fit_a_file_system(tmp_path):
    names = [
        overlay_name(tmp_path / name) for name in ("a/x/1.png", "b/x/1.png", "a/x/1.PNG", "é" * 125)
    ]
    assert len({name.lower() for name in names}) == 4 and all(
        len(name.encode()) < 235 for name in names
    )


def test_a_messy_folder_is_described_and_split_without_leaks(tmp_path, capsys):
    write_pictures(
        tmp_path,
        {"a": 20, "b/nested": 20, "花": 20, "rare": 2, ".ipynb_checkpoints": 5, "__MACOSX": 5},
        seed=0,
    )
    for number in range(20):
        shutil.copy(tmp_path / "a" / f"0_{number}.png", tmp_path / "a" / f"copy_{number}.png")
    (tmp_path / "a" / "broken.jpg").write_text("not a picture")
    (tmp_path / "a" / "notes.txt").write_text("stray")
    data = Data(sources=(str(tmp_path),), calibration=0.2, certification=0.3)
    dataset = read_images(data)
    assert dataset.class_names == ("a", "b", "花") and len(dataset.examples) == 80
    assert sum(len(set(part.digests)) for part in split(dataset, data, 0)) == 60
    said = capsys.readouterr().out
    assert (
        "broken.jpg" in said and "rare (2)" in said and "Duplicates" in said and "notes" not in said
    )


def test_a_list_keeps_groups_together_and_merges_spellings(tmp_path):
    paths = sorted(write_pictures(tmp_path, {"a": 30, "b": 30}, seed=0).rglob("*.png"))
    rows = []
    for n, path in enumerate(paths):
        label = f" {path.parent.name.upper()}" if n % 7 == 3 else path.parent.name
        rows.append(f"{path.parent.name}\\{path.name};{label};P{n // 5}")
    (tmp_path / "list.csv").write_text("\n".join(["Lot 7", "", "Path;Label;Patient ID", *rows]))
    data = Data(sources=(str(tmp_path / "list.csv"),), calibration=0.2, certification=0.3)
    dataset = read_images(data)
    assert dataset.class_names == ("a", "b")
    patients = [
        {paths.index(tmp_path / name) // 5 for name in part.names}
        for part in split(dataset, data, 0)[:3]
    ]
    assert all(patients) and sum(map(len, patients)) == 12


def test_a_suggested_picture_is_not_held_out_through_its_copy(tmp_path):
    paths = sorted(write_pictures(tmp_path / "photos", {"a": 20, "b": 20}, seed=0).rglob("*.png"))[
        ::2
    ]
    rows = [f"{path},{path.parent.name},margin" for path in paths]
    (tmp_path / "added.csv").write_text("\n".join(["path,label,suggested_by", *rows]))
    data = Data(
        sources=(str(tmp_path / "photos"), str(tmp_path / "added.csv")),
        calibration=0.2,
        certification=0.4,
    )
    parts = split(read_images(data), data, 0)
    assert len(parts.certification) and not {
        *parts.calibration.names,
        *parts.certification.names,
    } & set(map(str, paths))


def test_parts_are_known_by_a_word_in_their_name_and_a_doubtful_one_is_refused(tmp_path):
    write_pictures(tmp_path / "set" / "seg_train", {"a": 3, "b": 3}, seed=0)
    write_pictures(tmp_path / "set" / "Test Data", {"a": 1}, seed=1)
    dataset = read_images(Data(sources=(str(tmp_path / "set"),)))
    assert dataset.class_names == ("a", "b") and len(split(dataset, Data(), 0).test) == 1
    write_pictures(tmp_path / "vehicles", {"car": 3, "train/steam": 3}, seed=0)
    with pytest.raises(BabnError, match="may be a class or a part"):
        read_images(Data(sources=(str(tmp_path / "vehicles"),)))


def test_two_folders_for_one_part_may_be_classes_and_are_refused(tmp_path):
    for name in ("train_ok", "train_bad"):
        write_pictures(tmp_path / name, {"lot0": 1, "lot1": 1}, seed=0)
    with pytest.raises(BabnError, match="may be classes or parts"):
        read_images(Data(sources=(str(tmp_path),)))
