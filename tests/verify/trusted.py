"""The one list of trusted files, which is a table in the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = ROOT / "cmr_verify"


def trusted_files(*rows):
    """The files of the rows that begin so, or of all. After a comma, the folder stays the same."""
    table = (ROOT / "docs/reference/guarantees.md").read_text("utf-8").split("## What you trust")[1]
    files = []
    for title, cell in re.findall(r"^\| (.*) \| (.*) \|$", table, re.M):
        for stretch in cell.split(";") if not rows or title.startswith(rows) else ():
            names = list(map(Path, re.findall(r"`(\S+\.py)`", stretch)))
            for name in names:
                found = sorted((PACKAGE / names[0].parent).glob(name.name))
                assert found, f"there is no {name}"
                files += [path.relative_to(PACKAGE).as_posix() for path in found]
    return list(dict.fromkeys(files))
