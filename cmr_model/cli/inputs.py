"""What `predict` may be given in place of a file of rows: images, or texts."""

from pathlib import Path
from typing import Any

import pandas as pd

from cmr_model.cli.options import Options
from cmr_model.data.columns import Image, Text
from cmr_verify import InputError


def to_decide(
    model: Any, path: Path | None, texts: tuple[str, ...], id_column: str | None, layout: Options
) -> tuple[Any, Path, str | None]:
    """The data, its name in messages, and the column that names each decision.

    Args:
        model: That which decides.
        path: The command's INPUT.
        texts: Those of `--text`.
        id_column: That of `--id`. Images in a folder are by default named by their paths.
        layout: How the table beside a folder was saved.
    """
    if (path is None) == (not texts):
        raise InputError("predict takes either INPUT or --text")
    inputs = model.reader.schema.having("input") if model.reader.schema else []
    if path is None:
        if len(inputs) != 1 or not isinstance(inputs[0], Text):
            raise InputError("--text is for a model whose only input is a text", "pass a table")
        return pd.DataFrame({inputs[0].name: texts}), Path("--text"), id_column
    if (data := model.listed(path, layout)) is not path:
        id_column = id_column or next(each.name for each in inputs if isinstance(each, Image))
    return data, path, id_column
