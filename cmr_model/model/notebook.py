"""A model's rules as a notebook shows them."""

from collections.abc import Iterator
from html import escape

from cmr_verify import Rulebook
from cmr_verify.toolkit import Listing, legend, listings, percent_text

_LEFT = ' style="text-align: left"'


def rules_html(rulebook: Rulebook) -> str:
    """A table for each list of a `rulebook`, below the sentences that say how to read them."""
    shown = listings(rulebook)
    if rulebook.has_classifier:  # Its options are just the classes.
        shown = [s._replace(lines=tuple(x for x in s.lines if x.kind != "may")) for s in shown]
    notes = legend(rulebook, shown)
    notes += [
        f"{name} is {each}." for name, each in rulebook.definitions.items() if name != str(each)
    ]
    tables = (f"<table>{''.join(_rows(listing))}</table>" for listing in shown)
    return f"<p>{escape(' '.join(notes))}</p>{''.join(tables)}"


def _rows(listing: Listing) -> Iterator[str]:
    figures = "<th>Share of rows</th><th>Right</th>" * bool(listing.measured_on)
    yield f"<tr><th{_LEFT}>{escape(listing.title)}</th><th{_LEFT}>Requirement</th>{figures}</tr>"
    for line in listing.lines:
        cells = f"<td{_LEFT}><code>{escape(line.text)}</code></td>"
        cells += f"<td{_LEFT}>{escape(line.requirement or '')}</td>"
        for share, places in ((line.share, 1), (line.precision, 0)) if figures else ():
            cells += f"<td>{'' if share is None else percent_text(share, places)}</td>"
        yield f"<tr>{cells}</tr>"
