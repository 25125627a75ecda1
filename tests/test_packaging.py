import shutil
import subprocess
import sys
import tarfile
import zipfile

from helpers import ROOT


def files_under(folder, *names):
    paths = (path for name in names for path in (folder / name).rglob("*"))
    return {
        path.relative_to(folder).as_posix()
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts
    }


def build(kind, source, out):
    code = f"from setuptools import build_meta; build_meta.build_{kind}({str(out)!r})"
    subprocess.run([sys.executable, "-c", code], cwd=source, check=True, capture_output=True)
    (archive,) = out.iterdir()
    return archive


def test_the_source_archive_can_test_itself_and_builds_a_whole_wheel(tmp_path):
    made = shutil.ignore_patterns(".*cache", ".venv", ".git", "*.egg-info")
    source = tmp_path / "source"
    shutil.copytree(
        ROOT, source, ignore=lambda at, names: made(at, names) | {"runs"} if at == str(ROOT) else ()
    )
    with tarfile.open(build("sdist", source, tmp_path / "sdist")) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    (unpacked,) = (tmp_path / "unpacked").iterdir()
    needed = "tests", "docs", "benchmarks", "notebooks", "configs"
    assert files_under(unpacked, *needed) == files_under(ROOT, *needed)
    for name in ("train.py", "eval.py", "Makefile", "mkdocs.yml", "CHANGELOG.md"):
        assert (unpacked / name).is_file()

    with zipfile.ZipFile(build("wheel", unpacked, tmp_path / "wheel")) as wheel:
        shipped = {name for name in wheel.namelist() if name.startswith("babn_jax/")}
    presets = {name.replace("configs", "babn_jax/presets") for name in files_under(ROOT, "configs")}
    assert shipped == files_under(ROOT, "babn_jax") | presets
