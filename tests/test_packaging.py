"""The ways to install the project, each into an empty environment outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from cmr_verify.files import sha256
from tests.manual.following import Installed, follow

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = ROOT / "examples/mnist_add/rulebook.json", ROOT / "properties/mnist_add.prop"
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]


def run(*command, status=0, cwd=None, **variables):
    env = os.environ | {name: str(value) for name, value in variables.items()}
    ran = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert ran.returncode == status, ran.stdout + ran.stderr
    return ran


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    folder = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for command in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*GIT, *command, cwd=folder)
    return folder


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A user's project, whose one property is vacuous: only a strict gate fails it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIP_COMPILE", "false")
    shutil.copy(ROOT / "examples/fruit/rulebook.json", tmp_path)
    Path("model.prop").write_text("red & green -> apple")
    table = '[tool.cmr-verify]\nrulebook = "rulebook.json"\nproperties = "model.prop"'
    Path("pyproject.toml").write_text(table)


def assert_the_demo_works(program):
    ran = run(program, "demo", "--engine", "all", "--format", "json", "--report", "html=demo.html")
    scope = json.loads(ran.stdout)["scope"]
    for packaged, original in zip([scope["rulebook"], *scope["files"]], EXAMPLE, strict=True):
        assert packaged["sha256"] == sha256(original.read_bytes())
        assert "site-packages" in packaged["path"]
    assert "never_a_wrong_sum" in Path("demo.html").read_text()


def test_a_wheel_needs_neither_torch_nor_a_compiler(repository):
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "wheel", "--no-deps", repository)
    run("env/bin/pip", "install", "--only-binary", ":all:", *Path().glob("*.whl"))
    assert "torch" not in run("env/bin/pip", "list").stdout
    assert_the_demo_works("env/bin/cmr-verify")
    assert "1 vacuous" in run("env/bin/cmr-verify", "check", "--no-strict").stdout
    assert "cmr-rulebook" in run("env/bin/cmr-verify", "schema", "rulebook").stdout
    trained = run("env/bin/cmr-model", "train", "mnist-add", "--out", "run", status=2)
    assert 'pip install ".[train]"' in trained.stderr
    run("env/bin/pip", "install", "pytest")
    assert "line 1 is vacuous" in run("env/bin/pytest", status=1).stdout
    run("env/bin/pip", "install", f"{next(Path().glob('*.whl'))}[tables]")
    assert "torch" not in run("env/bin/pip", "list").stdout
    follow(ROOT / "docs/guide/your-table.md", Installed(Path("env/bin/python").absolute()))
    assert Path("loans.onnx").is_file()


def test_the_gitlab_job_installs_from_a_git_url(repository):
    job = yaml.safe_load((ROOT / "examples/ci/gitlab.yml").read_text())["cmr-verify"]
    run(sys.executable, "-m", "venv", "env")
    script = "\n".join([". env/bin/activate", *job["script"]])
    run("bash", "-ec", script, status=1, CMR_VERIFY_SOURCE=f"git+{repository.as_uri()}")
    assert 'type="vacuous"' in Path(job["artifacts"]["reports"]["junit"]).read_text()
    assert_the_demo_works("env/bin/cmr-verify")


def test_the_action_installs_from_its_own_folder(repository, tmp_path):
    _, install, _ = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    runner = {"RUNNER_TEMP": tmp_path, "GITHUB_ACTION_PATH": repository}
    run("bash", "-ec", install["run"], PYTHON=sys.executable, **runner)
    assert "1 vacuous" in run("cmr-verify/bin/cmr-verify", "check", "--no-strict").stdout


def test_the_pre_commit_hook(repository, tmp_path):
    commit = run("git", "rev-parse", "HEAD", cwd=repository).stdout.strip()
    hooks = {"repos": [{"repo": str(repository), "rev": commit, "hooks": [{"id": "cmr-verify"}]}]}
    Path(".pre-commit-config.yaml").write_text(yaml.safe_dump(hooks))
    run("git", "init")
    run("git", "add", ".")
    hook, home = [sys.executable, "-m", "pre_commit", "run"], {"PRE_COMMIT_HOME": tmp_path / "home"}
    assert "which fails without --no-strict" in run(*hook, status=1, **home).stdout
    Path("model.prop").write_text("apple -> round")
    run("git", "add", "model.prop")
    assert "Passed" in run(*hook, **home).stdout
