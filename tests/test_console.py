from types import SimpleNamespace

from babn_jax import console


def test_the_time_left_allows_for_steps_that_grow_dearer(monkeypatch, capsys):
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=iter([0, 0, 60]).__next__))
    with console.progress("Training", 10, work=lambda steps: steps**2) as show:
        show(1)
        show(2)
    assert capsys.readouterr().out == "Training 2/10, 0:32:00 left\n"  # 96 units at 20 s each
