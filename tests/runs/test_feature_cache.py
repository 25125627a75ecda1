import os

import numpy as np

from babn_jax.runs import feature_cache


def test_a_cut_file_counts_as_missing_and_only_long_unused_ones_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(feature_cache, "MAX_BYTES", 12)
    cache = feature_cache.FeatureCache((3,), np.float16)
    for age, name in enumerate("abcd"):
        cache.write(name, np.arange(3) + age)
        os.utime(cache.folder / name, (age, age))
    assert cache.holds("a")
    cache.trim()
    assert cache.read(np.array([b"a", b"d"])).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert not cache.holds("b") and not cache.holds("c")
    (cache.folder / "a").write_bytes(b"12")
    assert not cache.holds("a")
