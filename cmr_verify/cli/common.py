"""Options and output that several commands share."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from cmr_verify.errors import InputError, harmless
from cmr_verify.files import read_text, write_atomically
from cmr_verify.language.properties import PropertyFile, load_properties, parse_properties
from cmr_verify.rulebook.model import Rulebook

_RUN_FILES = ("manifest.json", "rulebook.json", "schema.json")
_NEVER_WRITTEN = (".safetensors", ".prop", ".toml", ".csv")
PATH = click.Path(readable=False)  # The readers word their own errors.

rulebook_argument = click.argument("rulebook_path", metavar="RULEBOOK", type=PATH)
properties_argument = click.argument("properties", nargs=-1, type=PATH)
formula_option = click.option(
    "-e", "formulas", metavar="FORMULA", multiple=True, help="A statement, in place of a file."
)
format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="How to print the result.",
)
output_option = click.option(
    "--output", metavar="FILE", type=PATH, help="Write to this file, not to standard output."
)
groups_option = click.option(
    "--no-groups",
    "groups",
    flag_value=False,
    default=True,
    help="Also try inputs that break the groups, such as two values of one column.",
)
timeout_option = click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(min=0),
    help="The time limit for each statement.",
)
overall_timeout_option = click.option(
    "--timeout", metavar="SECONDS", type=click.FloatRange(min=0), help="The time limit."
)
strict_option = click.option(
    "--strict/--no-strict",
    default=True,
    show_default=True,
    help=(
        "Whether a property fails if it is vacuous: if it holds only as its premise is never true."
    ),
)


def load_rulebook(path: str) -> Rulebook:
    """The rulebook that a command line names."""
    run = Path(path) if Path(path).is_dir() else Path(path).parent
    try:
        return Rulebook.load(path)
    except InputError:
        if _model_kind(run / "manifest.json") == "senn":
            raise InputError(
                f"{run} holds a SENN model, which has no rulebook: nothing can be proved of it",
                f"measure how stable its explanations are with: cmr-model audit {run} DATA",
            ) from None
        if path.endswith(".prop") and Path(path).is_file():
            raise InputError(f"{path} is a property file", "the rulebook comes first") from None
        raise


def _model_kind(manifest: Path) -> object:
    try:
        return json.loads(read_text(manifest))["model"]
    except (InputError, ValueError, LookupError, TypeError, RecursionError):
        return None


def read_properties(
    rulebook: Rulebook, paths: Sequence[str], formulas: Sequence[str] = (), required: bool = False
) -> list[PropertyFile]:
    """The files, then each `-e` as a file of its own."""
    if required and not paths and not formulas:
        raise click.UsageError("Give a property file, or -e FORMULA.")
    files = [load_properties(path, rulebook) for path in paths]
    for number, text in enumerate(formulas, 1):
        files.append(parse_properties(text, rulebook, f"<-e {number}>" if formulas[1:] else "<-e>"))
    return files


def paths_of(files: Iterable[PropertyFile]) -> list[str]:
    """Every property file that was read."""
    return [str(origin.path) for file in files for origin in file.origins]


def protect(output: str | None, inputs: Iterable[str]) -> None:
    """Refuse an output that would replace one of the inputs, a part of a model, or its like."""
    if output is None or not Path(output).is_file():
        return
    if any(Path(path).is_file() and Path(output).samefile(path) for path in inputs):
        raise InputError(f"the output {output} is also an input", "write to another file")
    target = Path(output).resolve()
    in_a_run = target.name in _RUN_FILES and _model_kind(target.with_name("manifest.json"))
    if in_a_run or target.suffix in _NEVER_WRITTEN:
        raise InputError(f"the output {output} would replace your work", "write to another file")


def protect_unless_rulebook(output: str | None) -> None:
    """A new rulebook may replace an older one, and no other kind of file."""
    if output is not None and Path(output).is_file() and Path(output).stat().st_size:
        try:
            Rulebook.load(output)
        except InputError:
            raise InputError(f"{output} exists, and is no rulebook", "name another file") from None


def emit(text: str, output: str | None = None) -> None:
    """Write a result to a file, or to standard output."""
    if output is None or output == "-":
        click.echo(text, nl=False)
    else:
        write_atomically(output, text)


def show(form: str, lines: Iterable[str], kind: str, document: dict[str, object]) -> None:
    """Print a result as lines of text, or as a JSON document of this kind."""
    if form == "json":
        click.echo(json.dumps({"format": kind, "version": 1, **document}, indent=2))
    else:
        click.echo(harmless("\n".join(lines)))


def paint(text: str, colour: str) -> str:
    """Colour for a terminal. Click takes it out again in a pipe."""
    return text if os.environ.get("NO_COLOR") else click.style(text, fg=colour, bold=True)


@contextmanager
def progress_line() -> Iterator[Callable[[str], None] | None]:
    """Shows the statement being checked, if standard error is a terminal."""

    def show(line: str) -> None:
        click.echo(f"\r\x1b[K{line}", nl=False, err=True)

    if not sys.stderr.isatty():
        yield None
        return
    try:
        yield lambda name: show(f"checking {harmless(name)[:60]}")
    finally:
        show("")
