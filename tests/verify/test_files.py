import os
import stat

import pytest

from cmr_verify.files import write_atomically

pytestmark = pytest.mark.skipif(os.name != "posix", reason="modes and links are POSIX's")


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755, 0o444])
def test_a_replaced_file_keeps_its_mode_also_through_a_link(tmp_path, mode):
    file, link = tmp_path / "file", tmp_path / "link"
    file.write_text("old")
    file.chmod(mode)
    link.symlink_to(file)
    for path in (file, link):
        write_atomically(path, path.name)
        assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == (path.name, mode)
    assert link.is_symlink() and sorted(tmp_path.iterdir()) == [file, link]
