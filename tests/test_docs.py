"""The notebook and the code in the docs run as they are written."""

import json
import re

import jax
import matplotlib
import pytest
from helpers import ROOT


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_the_notebook_runs(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    cells = json.loads((ROOT / "notebooks" / "babn.ipynb").read_text())["cells"]
    settings, *rest = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    scope = {}
    exec(settings, scope)
    scope["CHANGES"] = {"train.epochs": 3, "model.widths": (8, 12, 8, 12), "predict.samples": 5}
    scope["BENCH"] = {"depth": 8, "samples": [2], "batch_sizes": [1]}
    for source in rest:
        exec(source, scope)
    assert jax.config.jax_enable_compilation_cache
    assert scope["results"]["count"] == 360 and scope["results"]["top1"] > 0.3
    rows = json.loads((tmp_path / "runs" / "bench" / "bench.json").read_text())["rows"]
    assert [row["method"] for row in rows] == [
        "loop",
        "jitted loop, trunk shared",
        "plain vmap",
        "default",
    ]
    assert all(row["images_per_second"] > 0 and row["peak_mib"] > 0 for row in rows)


def test_the_page_on_extending_runs():
    scope = {}
    for block in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "extending.md").read_text(), re.DOTALL
    ):
        exec(block, scope)
    assert scope["logits"].shape == (50, 16, 3) and (scope["parts"].epistemic > 0).all()
    assert scope["outputs"].attention_map.shape == (8, 16, 16)
    assert scope["losses"][-1] < scope["losses"][0]
