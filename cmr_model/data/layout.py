"""How one file was saved, as far as the user has said."""

from dataclasses import dataclass

from cmr_model.core import flags
from cmr_model.data.spellings import MISSING
from cmr_verify import InputError
from cmr_verify.toolkit import Flag

DATE_ORDERS = ("dmy", "mdy", "ymd")
_CHOICES = {
    "decimal": (".", ","),
    "input_format": ("csv", "parquet", "excel", "jsonl"),
    "quoting": ("doubled", "backslash", "none"),
    "date_order": DATE_ORDERS,
}


@dataclass(frozen=True)
class Layout:
    """How one file was saved. What is left at None is worked out from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    header_row: int | None = None
    skip_rows: tuple[int, ...] = ()
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    column_names: tuple[str, ...] = ()  # for a file that has no header
    input_format: str | None = None
    sheet: str | None = None
    quoting: str | None = None
    date_order: str | None = None
    first_year: int | None = None  # of the hundred that a year of two digits may be

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(
                f"{flags.delimiter} must be one character or tab, not {self.delimiter!r}"
            )
        for name, choices in _CHOICES.items():
            if (given := getattr(self, name)) not in (None, *choices):
                option = flags.of_layout(name)
                raise InputError(f"{option} must be {' or '.join(choices)} and not {given!r}")
        if self.first_year not in (None, *range(1000, 9901)):
            raise InputError(
                f"{flags.first_year} must be a year such as 1930, not {self.first_year!r}"
            )
        for name in ("missing", "not_missing", "column_names"):
            given = getattr(self, name)
            several = [given] if isinstance(given, str | int | float) else given
            object.__setattr__(self, name, tuple(str(each).strip() for each in several))
        if len(self.column_names) == 1:
            names = tuple(map(str.strip, self.column_names[0].split(",")))
            object.__setattr__(self, "column_names", names)
        if both := {"", *self.missing}.intersection(self.not_missing):
            raise InputError(f'{flags.not_missing} cannot make a value of "{min(both)}"')

    def absence(self, markers: tuple[str, ...] = MISSING) -> tuple[str, ...]:
        """These spellings of a missing value, as the options change them."""
        spellings = dict.fromkeys(markers + self.missing)
        return tuple(marker for marker in spellings if marker not in self.not_missing)

    def require_only(self, name: str, *applying: Flag) -> None:
        """Refuse the options of other formats for the table `name`, unless they are `applying`."""
        given = {
            flags.delimiter: self.delimiter,
            flags.quoting: self.quoting,
            flags.sheet: self.sheet,
            flags.header_row: self.header_row,
            flags.columns: self.column_names,
        }
        if stray := [option for option in given if given[option] and option not in applying]:
            raise InputError(f"{stray[0]} describes another kind of file than {name}", "drop it")
