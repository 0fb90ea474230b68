import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.slow
def test_the_base_install_checks_the_shipped_rulebook_without_torch(tmp_path):
    def run(program, *arguments):
        return subprocess.run(
            [tmp_path / "env/bin" / program, *arguments],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    installed = run("pip", "install", ROOT)
    assert installed.returncode == 0, installed.stderr
    assert "torch" not in run("pip", "list").stdout
    files = ROOT / "examples/mnist_add/rulebook.json", ROOT / "properties/mnist_add.prop"
    checked = run("cmr-verify", "check", *files, "--strict", "--engine", "all")
    assert (checked.returncode, checked.stdout.count("holds  ")) == (0, 4)
    trained = run("cmr-model", "train", "mnist-add", "--out", "run")
    assert trained.returncode == 2
    assert "[train]" in trained.stderr
