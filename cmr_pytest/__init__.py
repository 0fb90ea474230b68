"""The pytest plugin. It stands apart so that other projects' test runs import no verifier."""

import re
import tomllib

import pytest

__all__: list[str] = []


def pytest_configure(config: pytest.Config) -> None:
    """Collect properties if the pyproject.toml in pytest's root folder has our table."""
    path = config.rootpath / "pyproject.toml"
    text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    try:
        tools = tomllib.loads(text).get("tool", ()) if "cmr" in text.lower() else ()
        # A misspelt table goes to the reader too, which refuses it.
        wanted = any(re.match(r"(?i)cmr.?ver", name) for name in tools)
    except tomllib.TOMLDecodeError:
        wanted = True  # The reader of the table words the error.
    if wanted:
        from cmr_pytest.collecting import Properties

        config.addinivalue_line("markers", "cmr_verify: a property or cover of a rulebook")
        config.pluginmanager.register(Properties(path), "cmr-verify-properties")
