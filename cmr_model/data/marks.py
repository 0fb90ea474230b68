"""Whether the point or the comma is the decimal mark of a column, as in 1.234 and 1,234."""

import re

from cmr_model.core import flags
from cmr_model.core.errors import NoDecisionError
from cmr_model.data.cells import MARKS, TWO_READINGS, Cells, Mask
from cmr_model.data.quantities import plain
from cmr_model.data.spellings import PERCENT, readings
from cmr_model.data.table import Table
from cmr_verify import InputError

OTHER = {".": ",", ",": "."}
_WORDS = {".": "point", ",": "comma"}
_USUAL = {",": ".", ";": ","}  # The decimal mark that goes with a delimiter.
_WITH_A_POINT = ("$", "£", "¥", "₹", "USD", "GBP")  # currencies
_MANY = 10  # different numbers with three digits after a comma, and none with another count


def decimal_mark(
    table: Table, name: str, cells: Cells, remembered: str, unit: str
) -> tuple[str, str]:
    """The mark of a column whose numbers are `cells`, and a cell that had to be taken to have it.

    A cell with two readings takes the mark that the rest of its own column shows, or else the one
    that it had in training. Between commas, a point is taken for the mark too. Whatever speaks
    against that gets the cell refused, so another column never changes its value.
    """
    texts, used = cells.texts, cells.counts > 0
    present = ~texts.absent(table.missing)
    shown = {
        mark: texts.at([int(only.argmax())])[0]
        for mark, bit in MARKS.items()
        if (only := (texts.marks == bit) & present).any()
    }
    for mark, cell in shown.items():
        table.clues.shown.setdefault(mark, (name, cell))
    open_cells = {}  # Those with two readings, by the mark that they hold.
    for mark in MARKS:
        holding = texts.shaped(re.compile(re.escape(mark)).search)
        if (some := used & (texts.marks >= TWO_READINGS) & holding).any():
            open_cells[mark] = texts.at([int(some.argmax())])[0]
    taken, assumed = next(iter(shown)) if len(shown) == 1 else "", ""
    usual = _USUAL.get(table.layout.delimiter or ",")
    for held, cell in open_cells.items():
        if not shown:
            taken = remembered or ("." if held == usual == "." else "")
            is_grouped = len(open_cells) == 1 and _is_grouped(cells, held, usual, unit)
            if taken == held and (is_grouped or (held == "." and _may_be_continental(unit))):
                taken = ""
            elif not taken and is_grouped:
                taken = OTHER[held]
            assumed = cell
        # The other reading is the usual one in such a file. A single column has no delimiter.
        unusual = taken != held == usual and len(table.columns) > 1
        # One odd cell must not change what the others have meant since training.
        disputed = remembered not in ("", taken) and taken != usual
        if (
            not taken
            or disputed
            or (unusual and (not shown or (held == "." and remembered != taken)))
        ):
            own = {mark: (name, example) for mark, example in shown.items()}
            doubtful = cells.spread(texts.marks >= TWO_READINGS, False)
            row = table.rows[cells.spread(texts.among([cell]), False).argmax()]
            place = f'{table.name}, row {row}, column "{name}"'
            error = _two_readings(place, cell, own or table.clues.shown, remembered)
            causes = table.fault(
                name, doubtful, f'"{{}}" can be read in two ways: see {flags.decimal}', None
            ).causes
            raise NoDecisionError(error.message, error.hint, causes)
    if assumed:
        row = table.rows[cells.spread(texts.among([assumed]), False).argmax()]
        place = f'{table.name}, row {row}, column "{name}"'
        table.clues.assumed.setdefault(taken, (place, assumed))
    for mark, (place, cell) in table.clues.assumed.items():
        if OTHER[mark] in table.clues.shown:
            against = {OTHER[mark]: table.clues.shown[OTHER[mark]]}
            raise _two_readings(place, cell, against, "")
    return taken, assumed


def _is_grouped(cells: Cells, held: str, usual: str | None, unit: str) -> bool:
    """Whether the mark that some cells hold, always before three digits, sets off thousands."""
    texts, used = cells.texts, cells.counts > 0

    def shaped(pattern: str) -> Mask:
        return used & texts.shaped(re.compile(pattern).fullmatch)

    if held == (usual or ".") or shaped(r"[-+]?\d{4,}").any():
        return False
    doubtful = used & (texts.marks >= TWO_READINGS)
    # Nobody writes 700 beside 1,250 for one and a quarter.
    if shaped(r"[-+]?\d{3}").any() and (texts.numbers(OTHER[held])[doubtful] % 10 == 0).any():
        return True
    if held == ".":
        return _may_be_continental(unit)
    return unit.endswith(_WITH_A_POINT) or doubtful.sum() >= _MANY


def _may_be_continental(unit: str) -> bool:
    """Whether it is a currency of which 50.000 is often fifty thousand."""
    return unit not in ("", PERCENT) and (unit == "R$" or not unit.endswith(_WITH_A_POINT))


def _two_readings(
    place: str, cell: str, shown: dict[str, tuple[str, str]], remembered: str
) -> InputError:
    ways = readings(cell)
    cause = f'"{cell}" may be {plain(ways["."])} or {plain(ways[","])}'
    for mark, (column, example) in shown.items():
        sign = f"a decimal {_WORDS[mark]}"
        sign = sign if mark in example else f"{_WORDS[OTHER[mark]]}s between thousands"
        cause += f', and "{example}" in column "{column}" has {sign}'
    if remembered:
        cause += f"; in training, the column's decimal mark was the {_WORDS[remembered]}"
    return InputError(f"{place}: {cause}", f"pass {flags.decimal('.')} or {flags.decimal(',')}")
