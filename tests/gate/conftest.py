import shutil

import pytest

from tests.gate.helpers import HOSTILE, HOSTILE_PROP, RICH_PROP, RICH_TRACE
from tests.verify.conftest import cli, write  # noqa: F401
from tests.verify.helpers import FRUIT_JSON


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The current folder: a repository with rulebooks and property files, outside any CI."""
    monkeypatch.chdir(tmp_path)
    for name in ("GITHUB_ACTIONS", "GITHUB_WORKSPACE", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / ".git").mkdir()
    shutil.copy(FRUIT_JSON, "fruit.json")
    HOSTILE.save("hostile.json")
    for name, text in {
        "good.prop": "property round: apple -> round\ncover green: apple & green\n",
        "bad.prop": "\nproperty red: apple -> red\n",
        "vacuous.prop": "property empty: red & green -> apple\n",
        "rich.prop": RICH_PROP,
        "trace.csv": RICH_TRACE,
        "hostile.prop": HOSTILE_PROP,
    }.items():
        (tmp_path / name).write_text(text, "utf-8")
    return tmp_path
