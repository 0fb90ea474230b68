"""An assurance as one HTML file. Its template is page.html."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from cmr_model.assurance import text
from cmr_model.assurance.pictures import exhibit
from cmr_model.assurance.results import Assurance
from cmr_verify import __version__
from cmr_verify.toolkit import counted, harmless, hazard_text, page_date, page_style, some_of

START = "<!DOCTYPE html>\n<!-- cmr-assurance -->"


def render(assurance: Assurance) -> str:
    """Users' text is escaped, and pictures are part of the file."""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    theory = assurance.hazards.theory
    page = template.render(
        found=assurance,
        text=text,
        counted=counted,
        some_of=some_of,
        exhibit=exhibit,
        hazards=lambda result: [hazard_text(each, theory) for each in result.hazards],
        style=page_style(),
        date=page_date(),
        version=__version__,
    )
    return f"{START}\n{harmless(page).encode('ascii', 'xmlcharrefreplace').decode()}\n"
