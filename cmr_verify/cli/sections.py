"""The help of a command with many options, in sections."""

from collections.abc import Mapping
from typing import Any

import click

_WIDEST_FLAG = 28  # A longer one has its text on the next line.


class Sectioned(click.Command):
    """A command whose help lists its options by job.

    Args:
        sections: Each heading, in order, with the flags under it, separated by spaces.
        *arguments, **named: Those of `click.Command`.
    """

    def __init__(self, *arguments: Any, sections: Mapping[str, str], **named: Any) -> None:
        super().__init__(*arguments, **named)
        self.sections = sections

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        records = ((each.opts[-1], each.get_help_record(ctx)) for each in options)
        left = {flag: record for flag, record in records if record}
        sections = {
            heading: [left.pop(flag) for flag in flags.split()]
            for heading, flags in self.sections.items()
        }
        for heading, rows in {**sections, "Other options": list(left.values())}.items():
            with formatter.section(heading):
                formatter.write_dl(rows, col_max=_WIDEST_FLAG)
