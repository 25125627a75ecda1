
import os
import subprocess
import sys


def test_only_the_command_itself_restarts_for_huge_pages(tmp_path):
    program = (
        "import os; from babn_jax.xla.memory import restart_with_huge_pages;"
        "restart_with_huge_pages(); print(os.environ.get('GLIBC_TUNABLES'))"
    )

    def tunables(name, **chosen):
        (tmp_path / name).write_text(program)
        others = {key: value for key, value in os.environ.items() if key != "GLIBC_TUNABLES"}
        command = [sys.executable, tmp_path / name]
        return subprocess.check_output(command, env=others | chosen, text=True).strip()

    assert tunables("babn") == ("glibc.malloc.hugetlb=1" if sys.platform == "linux" else "None")
    assert tunables("babn", GLIBC_TUNABLES="") == "" and tunables("mine.py") == "None"
