"""What every HTML page shares: the escaping, the style, the date, and the macros in page/."""

import os
import time
from datetime import UTC, datetime
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from cmr_verify._version import __version__
from cmr_verify.errors import harmless
from cmr_verify.reports import glossary, outline
from cmr_verify.reports.listing_text import legend, percent_text
from cmr_verify.reports.words import counted
from cmr_verify.rulebook.names import format_name


def render_page(package: str, template: str, **content: object) -> str:
    """A page in ASCII, in which every text of the `content` is escaped.

    Args:
        package: Its folder page/ has the template, which may also use those of this package.
        template: The name of the file.
        **content: The template's variables. Its macros see them too.
    """
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(each, "page") for each in (package, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(name=format_name, percent=percent_text, number="{:,}".format)
    environment.globals.update(
        content,
        version=__version__,
        date=_date(),
        style=(files(__package__) / "page/style.css").read_text("ascii"),
        counted=counted,
        glossary=glossary,
        legend=legend,
        outline=outline,
    )
    page = environment.get_template(template).render().strip()
    return harmless(page).encode("ascii", "xmlcharrefreplace").decode() + "\n"


def _date() -> str:
    """Now, or the time that a reproducible build has fixed."""
    try:
        seconds = int(os.environ.get("SOURCE_DATE_EPOCH") or time.time())
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
    except (ValueError, OverflowError, OSError):
        return "no date, since SOURCE_DATE_EPOCH is not a time in seconds"
