import pytest

from tests.model.toys import trained


@pytest.fixture(scope="session")
def fruit_run(tmp_path_factory):
    """A saved model with the true rules of the fruit. Load it; do not write to it."""
    folder = tmp_path_factory.mktemp("fruit")
    trained().save(folder)
    return folder
