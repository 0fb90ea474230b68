"""Options that several commands share. Each bundle reaches its command as one dictionary."""

import pkgutil
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from cmr_model.core.settings import Settings
from cmr_verify import InputError
from cmr_verify.cli.toolkit import SELECTORS

Command = Callable[..., Any]
Options = dict[str, Any]
PATH = click.Path(path_type=Path)


def bundle(name: str, *options: click.Option) -> Callable[[Command], Command]:
    """Add the options to a command, and pass it those that were given as the argument `name`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def bundled(**arguments: Any) -> Any:
            values = {str(option.name): arguments.pop(str(option.name)) for option in options}
            given = {key: value for key, value in values.items() if value not in (None, ())}
            return command(**arguments, **{name: given})

        earlier = getattr(command, "__click_params__", [])
        bundled.__click_params__ = [*earlier, *reversed(options)]  # type: ignore[attr-defined]
        return bundled

    return decorate


def one(names: str, metavar: str | None, text: str, kind: Any = str) -> click.Option:
    """An option with one value."""
    return click.Option(names.split(), type=kind, metavar=metavar, help=text)


def many(names: str, metavar: str, text: str, kind: Any = str) -> click.Option:
    """An option that may be repeated."""
    return click.Option(names.split(), type=kind, metavar=metavar, help=text, multiple=True)


def _setting(name: str, text: str, flag: str | None = None) -> click.Option:
    field = next(field for field in fields(Settings) if field.name == name)
    flag = flag or name.replace("_", "-")
    if field.type in (bool, bool | None):
        return click.Option([f"--{flag}/--no-{flag}"], default=None, help=text)
    kinds = get_args(field.type) or (field.type,)
    kind = click.Choice(kinds) if get_origin(field.type) is Literal else kinds[0]
    default = "" if field.default is None else f"  [default: {field.default}]"
    return one(f"--{flag} {name}", None, text + default, kind)


_SCHEDULE = [
    _setting("seed", "Fixes the split, the start and the order of examples."),
    _setting("epochs", "By default about 1,000 steps, and from 5 to 50 epochs."),
    _setting("batch_size", "Examples a step, over all processes."),
    _setting("learning_rate", "At the peak of the cycle."),
    _setting("weight_decay", "Of AdamW."),
    _setting("restore_best", "End with the best validation epoch (default), or the last."),
    _setting("device", "auto is CUDA when there is one."),
    _setting("workers", "Processes that load inputs from disk."),
    _setting("balance", "How far rare classes are weighted up; for a rule list, none."),
]
_TRAINING = [
    *_SCHEDULE,
    many("--cost", "CLASS=WEIGHT", "What a mistake on a row of this class costs; others cost 1."),
    _setting("beta", "Weight of the task against the regulariser. By default from the data."),
    _setting("label_noise", "Chance that no rule explains a label. By default from the data."),
    _setting("task_weight", "Weight of the task loss against the concept loss."),
    _setting("prototypes", "Rules state all their examples share; off for plain tables."),
    _setting("inverse_frequency", "Weight the regulariser by inverse concept frequency."),
    _setting("predicted_concepts", "Train rules on predicted concepts instead of labels."),
    _setting("reset_every", "Re-initialise the selector every N epochs, while N remain."),
    _setting("robust", "Train the encoder for proofs within this epsilon; pixels are 0 to 1."),
    _setting("mixed_precision", "For the encoder, in training only."),
]
tuning = bundle("settings", *_SCHEDULE)
training = bundle("settings", *_TRAINING)
building_and_training = bundle(
    "settings",
    _setting("rules", "Most learned rules for a target. By default as the data support."),
    # torchrun would take a plain --start for one of its own options.
    _setting(
        "start", "Seed the rules from the labels, or at random as in the paper.", "start-from"
    ),
    one(
        "--selector",
        None,
        "A rule list, boosted trees, or a network that reads concepts, an embedding or both.  "
        "[default: rules for a plain table, chosen for texts and images, else concepts]",
        click.Choice(["rules", "trees", "concepts", "embedding", "both"]),
    ),
    many("--hide", "CONCEPT", "Keep a concept or group from both the rules and the selector."),
    _setting("width", "Of rule embeddings and hidden layers."),
    *_TRAINING,
)

layout = bundle(
    "layout",
    one(
        "--input-format",
        None,
        "The format of a table.  [default: by its suffix, or else csv]",
        click.Choice(["csv", "parquet", "excel", "jsonl"]),
    ),
    one("--sheet", "NAME", "The sheet of a workbook that has several."),
    one("--delimiter", "TEXT", "What separates the columns of a table, or tab."),
    one("--decimal", None, "The decimal mark.", click.Choice([".", ","])),
    one(
        "--quoting",
        None,
        'How a quote is written inside quotes: "", or \\", or there are no quotes.',
        click.Choice(["doubled", "backslash", "none"]),
    ),
    one(
        "--date-order",
        None,
        "The order of day, month and year in a date such as 01/02/2024.",
        click.Choice(["dmy", "mdy", "ymd"]),
    ),
    one("--first-year", "YEAR", "The earliest year that two digits may stand for.", int),
    one("--encoding", "NAME", "The text encoding, if not UTF-8."),
    one("--header-row", "N", "The row with the column names.", click.IntRange(min=1)),
    many("--skip-row skip_rows", "N", "A row to leave out.", click.IntRange(min=1)),
    many("--columns column_names", "A,B,…", "The names of the columns, for a file with no header."),
    many("--missing", "VALUE", "One more spelling of a missing value."),
    many("--not-missing", "VALUE", "A word such as NA that is a real value."),
)

columns = bundle(
    "columns",
    many("--target targets", "COLUMN", "The column to predict."),
    one("--positive", "VALUE", "Predict this class only. By default each class is a task."),
    many("--ignore", "COLUMN", "A column to leave out."),
    many("--categorical", "COLUMN", "A column whose numbers are categories."),
    many("--cut cuts", "COLUMN=A,B", "The thresholds of a numeric column; >A is strict."),
    many(
        "--special", "COLUMN=A,B", "Codes among numbers, such as -9, that are values of their own."
    ),
    many("--open", "COLUMN", "Take unseen categories here, even if a requirement names it."),
    one("--cluster", "COLUMN", "Hold rows out by this column.  [default: an id that repeats]"),
    one("--time", "COLUMN", "Hold out the latest rows, by this column of dates or numbers."),
    many("--scores", "COLUMN[=CLASS]", "A classifier's probability or logit, to decide by."),
    many("--concepts", "COLUMN", "A column of concept labels; the others are then the input."),
    many("--text", "COLUMN", "A column of texts."),
    many("--image", "COLUMN", "A column of image paths."),
    one("--encoder", "NAME", "The pretrained encoder for texts or images."),
)

media = bundle(
    "media",
    click.Option(["--fine-tune"], is_flag=True, default=None, help="Train that encoder too."),
    many(
        "--augment",
        "A,B,…",
        "Change training images by shift, zoom, tilt, light, flip, turn or none.  "
        "[default: the first four]",
    ),
    one("--image-size", "PIXELS", "Resize images to this square.  [default: the encoder's]", int),
    one("--descriptions", "FILE.toml", "Label texts by a sentence for each concept.", PATH),
    one("--labeller", "NAME", "The entailment model that does so."),
)

destination = bundle(
    "destination",
    click.Option(["--out"], type=PATH, metavar="DIR", required=True, help="The run folder."),
    click.Option(["--overwrite"], is_flag=True, help="Replace a run that is there."),
    click.Option(["--resume"], is_flag=True, help="Go on with an interrupted run."),
)

deciding = bundle(
    "deciding",
    many("--set", "CONCEPT VALUE", "Override a concept: true or false.", (str, bool)),
    click.Option(["--true-concepts"], is_flag=True, help="Override concepts with their labels."),
    click.Option(["--held-out"], is_flag=True, help="Only the training file's test rows."),
    one("--device", None, "Where to run.  [default: cpu]", click.Choice(["auto", "cpu", "cuda"])),
)

requirement = bundle(
    "requirement",
    many("--require", "FILE.prop", "A further file that the model must pass.", PATH),
    one("--selector", None, "The one to prove it with.  [default: free]", click.Choice(SELECTORS)),
    one("--timeout", "SECONDS", "For each statement.", click.FloatRange(min=0)),
)

output_format = click.option(
    "--format", "output_format", type=click.Choice(["text", "json"]), default="text"
)
by = click.option("--by", metavar="COLUMN", help="Give the rate of each decision by this column.")


specification = bundle(
    "specification",
    many("--enforce", "FILE.prop", "Hold the run to this file, now and from then on.", PATH),
    one("--max-accuracy-loss", "SHARE", "Fail if that costs more; 0.01 is one point.", float),
    click.Option(["--allow-dropping"], is_flag=True, default=None, help="A repair may drop rules."),
    one(
        "--timeout",
        "SECONDS",
        "For the guards, a statement or a repair.  [default: 300]",
        click.FloatRange(min=0),
    ),
)


senn = bundle(
    "senn_settings",
    one("--penalty", "LAMBDA", "SENN: weight of the gradient penalty.", float),
    one("--scaling", None, "SENN: how inputs are scaled.", click.Choice(["standard", "range"])),
    one(
        "--network",
        None,
        "SENN on images: from 16 x 16 lenet (default), from 32 x 32 vgg.",
        click.Choice(["lenet", "vgg"]),
    ),
    one("--learned-concepts", "N", "SENN on images: the size of the code.  [default: 10]", int),
    one(
        "--reconstruction",
        "W",
        "SENN on images: weight of the decoder's error.  [default: 1]",
        float,
    ),
    one(
        "--sparsity", "XI", "SENN on images: weight of the code's L1 norm.  [default: 2e-5]", float
    ),
    one("--shift", "PIXELS", "SENN on images: move training images by up to this.", int),
    click.Option(["--mirror/--no-mirror"], default=None, help="SENN on images: flip half of them."),
)


_ROLE = click.Choice(["positive", "negative", "irrelevant"])
_OF_ANY_MODEL = [
    many("--add", "RULE", "Add an expert rule, such as 'loan <- age >= 21 & !owes'."),
    many("--add-from", "FILE", "Add the rules in a file, one a line.", PATH),
    one(
        "--add-tree", "DEPTH", "Add the rules of a tree fitted on the data.", click.IntRange(min=1)
    ),
    many("--veto", "RULE", "Say no wherever the body is true: 'go <- pedestrian'."),
    many("--must", "RULE", "Say yes wherever the body is true and no veto: 'stop <- red'."),
    many("--forbid", "CONCEPT", "Keep a concept or group out of every rule."),
    many("--forbid-role", "CONCEPT ROLE", "Forbid one role in every rule.", (str, _ROLE)),
    many(
        "--threshold", "CONCEPT P", "Take a concept for true above this probability.", (str, float)
    ),
]
before_training = bundle("edits", *_OF_ANY_MODEL)
after_training = bundle(
    "edits",
    *_OF_ANY_MODEL,
    many(
        "--forbid-in", "TASK ID CONCEPT ROLE", "Forbid a role in one rule.", (str, int, str, _ROLE)
    ),
    many("--freeze", "TASK ID", "Keep a rule as it is in further training.", (str, int)),
    many("--release", "TASK ID", "Let training change a frozen rule again.", (str, int)),
    many("--remove", "TASK ID", "Take a rule out.", (str, int)),
)


drop_specification = click.option(
    "--drop-specification", is_flag=True, help="No longer hold the run to what it enforced."
)
own_encoder = click.option(
    "--encoder-from",
    metavar="MODULE:FUNCTION",
    help="Call this for a new instance of your own encoder, or for your fitted classifier.",
)

_HINT = "name a function or class that takes no arguments and returns an nn.Module: nets:build"


def _seeded(seed: int) -> AbstractContextManager[object]:
    """A classifier needs no torch."""
    if find_spec("torch") is None:
        return nullcontext()
    from cmr_model.torch_state import seeded

    return seeded(seed % 2**32)


def build_own_encoder(name: str | None, seed: int = 0) -> Any:
    """The encoder that `--encoder-from` names, if any. Its module may be in the current folder."""
    if name is None:
        return None
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # last, so that no file there hides a library
    try:
        build = pkgutil.resolve_name(name)
        with _seeded(seed):
            encoder = build()
    except Exception as error:  # It is the user's code.
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"--encoder-from {name}: {cause}", _HINT) from error
    if not (hasattr(encoder, "state_dict") or hasattr(encoder, "classes_")):
        raise InputError(f"--encoder-from {name} gives a {type(encoder).__name__}", _HINT)
    return encoder
