"""A capture has the limits of the files on disk."""

import pytest

from cmr_verify import PropertyError
from cmr_verify.language import properties
from cmr_verify.language.properties import capture_properties, load_captured
from tests.verify.helpers import PLAIN


def test_includes_are_captured_as_deep_as_they_are_loaded(write, monkeypatch):
    monkeypatch.setattr(properties, "DEEPEST", 3)
    paths = [write(f"{i}.prop", f'include "{i + 1}.prop"' if i < 4 else "a") for i in range(5)]
    assert len(load_captured(capture_properties(paths[1]), PLAIN).checks) == 1
    with pytest.raises(PropertyError, match="deeper than the limit of 3"):
        capture_properties(paths[0])


def test_a_captured_file_that_is_included_twice_is_read_once(write):
    write("part.prop", "property p: y -> a")
    main = write("main.prop", 'include "part.prop"\ninclude "part.prop"')
    assert [each.name for each in load_captured(capture_properties(main), PLAIN).checks] == ["p"]
