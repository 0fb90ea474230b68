import pytest


@pytest.fixture
def write(tmp_path):
    """Save text, exactly as given, and return its path."""

    def save(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return path

    return save
