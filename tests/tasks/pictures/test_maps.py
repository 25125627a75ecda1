import numpy as np
import pytest
from PIL import Image

from babn_jax import BabnError
from babn_jax.config import Data
from babn_jax.tasks.pictures.faithfulness import faithfulness
from babn_jax.tasks.pictures.masks import match_masks, read_masks


@pytest.mark.parametrize(("sign", "words"), [(1, "can be trusted"), (-1, "Do not rely")])
def test_deletion_and_insertion_tell_a_true_map_from_its_opposite(sign, words):
    """The judge sees only whether one pixel is still white."""
    rows, columns = np.random.default_rng(0).integers(0, 32, (2, 40))
    images, down, across = np.zeros((40, 32, 32, 3), np.uint8), *np.mgrid[:32, :32]
    images[range(40), rows, columns] = 255
    maps = -sign * np.float32(np.hypot(down - rows[:, None, None], across - columns[:, None, None]))
    results = faithfulness(
        images, maps, lambda x: 1.0 * (x[range(40), rows, columns, 0] == 255), Data()
    )
    # The pixel goes within the first 2% of the picture, or the last 25%.
    deletion = 0.01 if sign == 1 else 0.875
    assert results["scores"]["evidence"] == pytest.approx(
        {"deletion": deletion, "insertion": 1 - deletion}
    )
    assert words in results["verdict"]


def write(folder, *names, value=255):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(np.eye(1000) * value)).save(folder / name)


def test_masks_are_matched_by_name_and_then_by_folder(tmp_path):
    write(tmp_path, "crack/1.png", "hole/1_mask.png", "elsewhere/Two.png")
    pictures = np.array(["x/crack/1.jpg", "x/good/1.jpg", "x/hole/1.jpg", "x/hole/two.jpg"])
    found = {
        row: str(path.relative_to(tmp_path))
        for row, path in match_masks(tmp_path, pictures).items()
    }
    assert found == {0: "crack/1.png", 2: "hole/1_mask.png", 3: "elsewhere/Two.png"}
    with pytest.raises(BabnError, match="No mask"):
        match_masks(tmp_path, np.array(["x/3.jpg"]))
    with pytest.raises(BabnError, match="Several masks"):
        write(tmp_path, "crack/1.bmp")
        match_masks(tmp_path, np.array(["x/crack/1.jpg"]))


def test_a_good_part_does_not_get_the_mask_of_its_namesake_in_another_class(tmp_path):
    write(tmp_path, "crack/5.png", "crack/6.png", "hole/6.png", "crack/7.png")
    pictures = np.array(["x/good/5.jpg", "x/good/6.jpg", "x/crack/7.jpg"])
    assert list(match_masks(tmp_path, pictures, ["good", "crack", "hole"])) == [2]


@pytest.mark.parametrize("value", [1, 255])
def test_a_hairline_survives_and_an_empty_mask_is_left_out(tmp_path, value):
    write(tmp_path, "line.png", value=value)
    write(tmp_path, "empty.png", value=0)
    masks = read_masks({0: tmp_path / "empty.png", 1: tmp_path / "line.png"})
    assert list(masks) == [1] and masks[1].diagonal().all() and masks[1].sum() < 3 * 256
