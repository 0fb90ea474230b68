"""The worst pairs of an audit as a picture: both inputs, and both explanations."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import torch
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from torch import Tensor

from cmr_model.research.audit.flips import Flip
from cmr_model.research.audit.report import Audit, Pair, nearest
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike, harmless, some_of, write_atomically

FORMATS = (".png", ".svg", ".pdf")
_MOST_BARS = 14
_COLOURS = ("#0072b2", "#e69f00")
_SIDES = ("the input", "its neighbour")
# Names are users' text: neither mathtext nor TeX may read them.
_PLAIN = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none", "font.size": 9}


def require_format(path: PathLike) -> str:
    """The format that a file's name asks for."""
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise InputError(f"cannot draw {path}", f"end its name in one of {', '.join(FORMATS)}")
    return suffix[1:]


@contextmanager
def drawing(path: PathLike, width: float, height: float) -> Iterator[Figure]:
    """A figure, in inches, that is written to the file whole."""
    kind, file = require_format(path), BytesIO()
    with rc_context(_PLAIN):  # type: ignore[arg-type]
        figure = Figure((width, height), layout="constrained")
        yield figure
        figure.savefig(file, format=kind, dpi=100)
    write_atomically(path, file.getvalue())


def draw(audit: Audit, path: PathLike) -> None:
    """A band for each method's worst pair within ε, and for each kind of flip's nearest."""
    pairs = [(each, pair) for each in audit.methods if (pair := each.worst)]
    flips = [(kind, flip) for kind, found in audit.flips.items() if (flip := nearest(found))]
    count = max(len(pairs) + len(flips), 1)
    with drawing(path, 10, 0.3 + 3.2 * count) as figure:
        bands = iter(figure.subfigures(count, 1, squeeze=False)[:, 0])
        for (each, pair), band in zip(pairs, bands, strict=False):
            about = f" for {_label(pair.task)}" if pair.task else ""
            band.suptitle(
                f"{each.method}{about}, row {pair.row}: the constant is at least {pair.ratio:.3g}"
                f" (inputs {pair.distance:.3g} apart)"
            )
            _pair(band, pair, audit.features, each.labels or audit.features)
        for (kind, flip), band in zip(flips, bands, strict=False):
            band.suptitle(f"row {flip.row}: a {kind} flips within {flip.distance:.3g}")
            _flip(band, flip, audit.features)
        if not pairs and not flips:
            figure.suptitle("No pair of inputs was found.")


def bars(
    axes: Axes, pair: Sequence[Tensor], labels: Sequence[str], sides: Sequence[str] = _SIDES
) -> None:
    """Two vectors side by side; of long ones, the entries that differ most."""
    first, second = (vector.double() for vector in pair)
    shown = (first - second).abs().argsort(descending=True, stable=True)[:_MOST_BARS].sort().values
    places = torch.arange(len(shown))
    for offset, vector, side, colour in zip((-0.2, 0.2), pair, sides, _COLOURS, strict=True):
        axes.barh(places.numpy() + offset, vector[shown].tolist(), 0.4, label=side, color=colour)
    axes.set_yticks(places.tolist(), [_label(labels[at]) for at in shown.tolist()])
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.axvline(0, color="black", linewidth=0.5)
    axes.legend(fontsize=7)


def _pair(band: SubFigure, pair: Pair, features: Sequence[str], labels: Sequence[str]) -> None:
    left, right = band.subfigures(1, 2, squeeze=False)[0]
    _inputs(left, pair.inputs, features)
    if pair.explanations[0].ndim == 1:
        axes = right.subplots()
        bars(axes, pair.explanations, labels)
        axes.set_title("explanations")
        return
    maps = [_sheet(explanation).sum(2) for explanation in pair.explanations]
    most = max(float(each.abs().max()) for each in maps) or 1
    for axes, heat, side in zip(right.subplots(1, 2), maps, _SIDES, strict=True):
        axes.imshow(heat.numpy(), cmap="RdBu_r", vmin=-most, vmax=most)
        axes.set(title=f"explanation of {side}", xticks=[], yticks=[])


def _flip(band: SubFigure, flip: Flip, features: Sequence[str]) -> None:
    left, right = band.subfigures(1, 2, squeeze=False)[0]
    _inputs(left, flip.inputs, features)
    text = textwrap.fill(harmless(some_of(flip.changes, 8)), 60, max_lines=12)
    right.text(0.05, 0.5, text, verticalalignment="center")


def _inputs(part: SubFigure, inputs: Sequence[Tensor], features: Sequence[str]) -> None:
    if inputs[0].ndim > 1:
        sheets = torch.stack([_sheet(image) for image in inputs])
        sheets = (sheets - sheets.min()) / (sheets.max() - sheets.min()).clamp_min(1e-12)
        for axes, sheet, side in zip(part.subplots(1, 2), sheets, _SIDES, strict=True):
            pixels = sheet if sheet.shape[2] == 3 else sheet.mean(2)
            axes.imshow(pixels.numpy(), "gray", vmin=0, vmax=1)
            axes.set(title=side, xticks=[], yticks=[])
        return
    # Columns have units of their own, so they are shown as numbers.
    first, second = (row.double() for row in inputs)
    change = (first - second).abs() / (first.abs() + second.abs()).clamp_min(1e-12)
    shown = sorted(change.argsort(descending=True, stable=True)[:_MOST_BARS].tolist())
    cells = [[_label(features[at]), f"{first[at]:.4g}", f"{second[at]:.4g}"] for at in shown]
    axes = part.subplots()
    axes.axis("off")
    heads, widths = ["", *_SIDES], [0.52, 0.24, 0.24]
    table = axes.table(cells, colLabels=heads, colWidths=widths, loc="center", edges="open")
    table.auto_set_font_size(False)
    table.set_fontsize(9)


def _sheet(images: Tensor) -> Tensor:
    """An image, or several one above another, as `[height, width, channels]`."""
    planes = images.double().reshape(
        -1, *images.shape[-3:] if images.ndim > 2 else (1, *images.shape)
    )
    return planes.movedim(1, 3).flatten(0, 1)


def _label(name: str) -> str:
    name = harmless(" ".join(name.split()))
    return name if len(name) <= 32 else f"{name[:15]}…{name[-16:]}"
