import pytest

from babn_jax.labelling.learning_curves import show_learning_curves


@pytest.mark.parametrize(("seeds", "cell"), [(1, "50.0%"), (2, "55.0% ±")])
def test_an_interval_takes_more_than_one_seed(seeds, cell, tmp_path, capsys):
    runs = {"random": {"0": [{"test": 0.5}], "1": [{"test": 0.6}]}}
    show_learning_curves(runs, [30], seeds, tmp_path / "plot.png")
    printed = capsys.readouterr().out
    assert cell in printed and ("±" in printed) == (seeds > 1)
