"""JSON Lines: an object on each line.

Arrow's parser would round long numbers, and fail on a column of mixed types. Python's keeps both.
"""

import json
from collections.abc import Iterator
from decimal import Decimal
from io import StringIO
from itertools import chain, islice
from typing import Any

from cmr_model.data.formats.frames import read_records
from cmr_model.data.formats.streams import File, read_blocks
from cmr_model.data.table import Table
from cmr_verify import InputError

_HINT = 'JSON Lines has one whole object on each line, such as {"age": 31, "job": "cook"}'


def read_json_lines(file: File, empty: Table, cells: int | None) -> Iterator[Table]:
    """See `read_parts`. A row's number is that of its line."""
    empty.layout.require_only(empty.name)
    lines = _objects(file, empty, whole=cells is None)
    keys: dict[str, None] = {}
    if (first := next(lines, None)) is None:
        raise InputError(f"{empty.name} is empty")
    lines, size = chain([first], lines), cells and max(cells // max(len(first[1]), 1) // 4, 1)
    while records := dict(islice(lines, size)):
        keys |= dict.fromkeys(chain.from_iterable(records.values()))
        yield read_records(records, empty, keys, omits_blanks=True)


def _objects(file: File, empty: Table, whole: bool) -> Iterator[tuple[int, dict[str, Any]]]:
    blocks = read_blocks(file, empty.name, empty.layout.encoding, whole)
    parse = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=_object).decode
    for number, line in enumerate(chain.from_iterable(map(StringIO, blocks)), 1):
        if not line.strip() or number in empty.layout.skip_rows:
            continue
        try:
            record = parse(line)
        except (ValueError, RecursionError, ArithmeticError) as error:
            cause = getattr(error, "msg", error)
            raise InputError(
                f"{empty.name}, line {number}: not valid JSON: {cause}", _HINT
            ) from None
        if not isinstance(record, dict):
            raise InputError(f"{empty.name}, line {number}: this is no object", _HINT)
        yield number, record


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return record
