"""A captured property file is the file on disk, without the disk."""

import json
import shutil

import pytest

from cmr_verify import PropertyError
from cmr_verify.language.properties import (
    Capture,
    capture_properties,
    load_captured,
    load_properties,
)
from tests.verify.helpers import FRUIT

FILES = {
    "specs/main.prop": '\ufeffinclude "a/x.prop"\r\n#include "no"\r\ninclude "../y.prop"\r\nok',
    "specs/a/x.prop": 'include "../../common.prop"\n\nproperty "é": apple -> round',
    "y.prop": 'include "common.prop"\ninclude "specs/main.prop"\ninclude "link.prop"\ncover apple',
    "common.prop": "let ok = red | green\nassume sane: !yellow",
}


@pytest.fixture
def main(tmp_path):
    for name, text in FILES.items():
        path = tmp_path / "home" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    (tmp_path / "home/link.prop").symlink_to("common.prop")
    return tmp_path / "home/specs/main.prop"


def described(file):
    statements = (*file.assumptions, *file.checks)
    return file.origins, [(s.name, s.source.name, s.line, s.formula) for s in statements]


def test_a_capture_loads_as_the_file_did(main, tmp_path, monkeypatch):
    stored = json.dumps(capture_properties(main)._asdict(), sort_keys=True)
    assert "home" not in stored and tmp_path.name not in stored
    monkeypatch.chdir(main.parent)
    expected = described(load_properties(main.name, FRUIT))
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(tmp_path / "home")
    assert described(load_captured(Capture(**json.loads(stored)), FRUIT)) == expected
    assert len(expected[0]) == len(FILES)


def test_a_mistake_has_its_file_and_line(main):
    (main.parent / "a/x.prop").write_text("\n\napple -> rund")
    with pytest.raises(PropertyError, match=r"^a/x\.prop:3:10: unknown name rund"):
        load_captured(capture_properties(main), FRUIT)


def test_a_file_that_was_lost_is_not_passed_over(main):
    capture = capture_properties(main)
    del capture.texts["../y.prop"]
    with pytest.raises(PropertyError, match="not among the stored files"):
        load_captured(capture, FRUIT)


def test_an_include_by_an_absolute_path_is_captured(main, tmp_path):
    (other := tmp_path / "far.prop").write_text("property far: true")
    main.write_text(f'include "{other.as_posix()}"')
    capture = capture_properties(main)
    other.unlink()
    assert [each.name for each in load_captured(capture, FRUIT).checks] == ["far"]
    with pytest.raises(PropertyError, match="cannot read"):
        capture_properties(main)
