"""Options that several commands share. Each bundle reaches its command as one dictionary."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from cmr_model.core.settings import Settings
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
    _setting("seed", "Fixes all that is random, such as which rows are held out."),
    _setting("epochs", "Passes over the rows. By default from 5 to 50, for about 1,000 steps."),
    _setting("batch_size", "Rows in one step, over all processes."),
    _setting("learning_rate", "The highest rate; it rises and then falls."),
    _setting("weight_decay", "The weight decay of the AdamW optimiser."),
    _setting("restore_best", "End with the best validation epoch (default), or the last."),
    _setting("device", "Where to train; auto takes a CUDA GPU if there is one."),
    _setting("workers", "Processes that load inputs from disk."),
    _setting("balance", "Extra weight for rare classes. With auto, a rule list gives them none."),
]
_TRAINING = [
    *_SCHEDULE,
    many("--cost", "CLASS=WEIGHT", "What a mistake on a row of this class costs; others cost 1."),
    _setting(
        "beta",
        "How much right decisions count against rules that describe their examples fully. By "
        "default chosen from the data.",
    ),
    _setting(
        "label_noise",
        "The share of labels that no rule need explain. By default chosen from the data.",
    ),
    _setting("task_weight", "How much right decisions count against right concepts."),
    _setting(
        "prototypes", "Make each rule state all that its examples share, not only what decides."
    ),
    _setting("inverse_frequency", "With --prototypes, give rare concepts more weight."),
    _setting("predicted_concepts", "Train rules on predicted concepts instead of labels."),
    _setting("reset_every", "Learn afresh which rule to pick, after every so many epochs."),
    _setting(
        "robust",
        "Train so that assure --epsilon can prove more at this distance; pixels are 0 to 1.",
    ),
    _setting("mixed_precision", "Train the encoder with 16-bit numbers, to save time and memory."),
]
tuning = bundle("settings", *_SCHEDULE)
training = bundle("settings", *_TRAINING)
building_and_training = bundle(
    "settings",
    _setting(
        "rules", "The most rules to learn for a target. By default as many as the data support."
    ),
    # torchrun would take a plain --start for one of its own options.
    _setting(
        "start",
        "The first rules: ones that cover the labels, or random ones as in the paper.",
        "start-from",
    ),
    one(
        "--selector",
        None,
        "What decides. rules: a list of rules that you can read. trees: boosted trees, which are "
        "often more accurate. The others: a network picks among the rules, by the concepts, by the "
        "encoder's view of the input (embedding), or by both.  "
        "[default: rules for a table; chosen for texts and images; else concepts]",
        click.Choice(["rules", "trees", "concepts", "embedding", "both"]),
    ),
    many("--hide", "CONCEPT", "A column or concept that no decision may depend on."),
    _setting("width", "The size of the network's hidden layers."),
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
    many("--missing", "VALUE", "A text that stands for a missing value, such as n.a."),
    many("--not-missing", "VALUE", "A word such as NA that is a real value."),
)

columns = bundle(
    "columns",
    many("--target targets", "COLUMN", "The column to predict."),
    one(
        "--positive",
        "VALUE",
        "Decide yes or no for this value. By default, decide among all values.",
    ),
    many("--ignore", "COLUMN", "A column to leave out."),
    many("--categorical", "COLUMN", "A column whose numbers are categories."),
    many(
        "--cut cuts",
        "COLUMN=A,B",
        "The thresholds that rules may compare a number with, such as age=18,65. A means >= A; "
        "write >A for > A.",
    ),
    many(
        "--special", "COLUMN=A,B", "Codes among numbers, such as -9, that are values of their own."
    ),
    many(
        "--open",
        "COLUMN",
        "Accept categories that training never saw in this column, even if a requirement names it.",
    ),
    one(
        "--cluster",
        "COLUMN",
        "Keep rows with the same value here, such as one customer's, on one side of the split.  "
        "[default: an id that repeats]",
    ),
    one("--time", "COLUMN", "Hold out the latest rows, by this column of dates or numbers."),
    many(
        "--scores",
        "COLUMN[=CLASS]",
        "A column with a classifier's score, such as a probability. It decides wherever the "
        "requirements leave a choice.",
    ),
    many(
        "--concepts",
        "COLUMN",
        "A column that labels a concept: a fact that the model learns to see in the input, and "
        "that rules then use.",
    ),
    many("--text", "COLUMN", "A column of texts."),
    many("--image", "COLUMN", "A column of image paths."),
    one("--encoder", "NAME", "The pretrained network that reads the texts or images."),
)

media = bundle(
    "media",
    click.Option(["--fine-tune"], is_flag=True, default=None, help="Train the encoder too."),
    many(
        "--augment",
        "A,B,…",
        "Change training images by shift, zoom, tilt, light, flip, turn or none.  "
        "[default: the first four]",
    ),
    one("--image-size", "PIXELS", "Resize images to this square.  [default: the encoder's]", int),
    one("--descriptions", "FILE.toml", "Label texts by a sentence for each concept.", PATH),
    one("--labeller", "NAME", "The entailment model that applies --descriptions."),
)

destination = bundle(
    "destination",
    click.Option(
        ["--out"],
        type=PATH,
        metavar="DIR",
        required=True,
        help="The folder for the model, which is called a run.",
    ),
    click.Option(["--overwrite"], is_flag=True, help="Replace a run that is in that folder."),
    click.Option(["--resume"], is_flag=True, help="Go on with an interrupted run."),
)

deciding = bundle(
    "deciding",
    many("--set", "CONCEPT VALUE", "Override a concept: true or false.", (str, bool)),
    click.Option(["--true-concepts"], is_flag=True, help="Override concepts with their labels."),
    click.Option(["--held-out"], is_flag=True, help="Only the rows that training held out."),
    one("--device", None, "Where to run.  [default: cpu]", click.Choice(["auto", "cpu", "cuda"])),
)

requirement = bundle(
    "requirement",
    many(
        "--require",
        "FILE.prop",
        "A property file that the model must pass, beside those it was trained with.",
        PATH,
    ),
    one(
        "--selector",
        None,
        "Prove it of every choice that the rules leave (free), or of this model's own choices "
        "(exact).  [default: free]",
        click.Choice(SELECTORS),
    ),
    one("--timeout", "SECONDS", "The time limit for each statement.", click.FloatRange(min=0)),
)

output_format = click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="How to print the result.  [default: text]",
)
by = click.option("--by", metavar="COLUMN", help="Give the rate of each decision by this column.")


specification = bundle(
    "specification",
    many(
        "--enforce",
        "FILE.prop",
        "A file of requirements. The model is made to meet them, and is proved to.",
        PATH,
    ),
    one(
        "--max-accuracy-loss",
        "SHARE",
        "Fail if the requirements cost more accuracy; 0.01 is one point.",
        float,
    ),
    click.Option(
        ["--allow-dropping"],
        is_flag=True,
        default=None,
        help="Allow learned rules to be dropped to meet them.",
    ),
    one(
        "--timeout",
        "SECONDS",
        "The time limit for each step of meeting and proving them.  [default: 300]",
        click.FloatRange(min=0),
    ),
)


senn = bundle(
    "senn_settings",
    one("--penalty", "LAMBDA", "Weight of the gradient penalty.", float),
    one("--scaling", None, "How inputs are scaled.", click.Choice(["standard", "range"])),
    one(
        "--network",
        None,
        "For images: from 16 x 16 lenet (default), from 32 x 32 vgg.",
        click.Choice(["lenet", "vgg"]),
    ),
    one("--learned-concepts", "N", "For images: how many concepts to learn.  [default: 10]", int),
    one(
        "--reconstruction",
        "W",
        "For images: weight of the decoder's error.  [default: 1]",
        float,
    ),
    one("--sparsity", "XI", "For images: weight of the concepts' L1 norm.  [default: 2e-5]", float),
    one("--shift", "PIXELS", "For images: move training images by up to this.", int),
    click.Option(["--mirror/--no-mirror"], default=None, help="For images: flip half of them."),
)


_ROLE = click.Choice(["positive", "negative", "irrelevant"])
_OF_ANY_MODEL = [
    many("--add", "RULE", "Add a rule, such as 'loan <- age >= 21 & !owes'."),
    many("--add-from", "FILE", "Add the rules in a file, one a line.", PATH),
    one(
        "--add-tree", "DEPTH", "Add the rules of a tree fitted on the data.", click.IntRange(min=1)
    ),
    many(
        "--veto", "RULE", "Always say no where the condition is true, such as 'loan <- age < 18'."
    ),
    many(
        "--must",
        "RULE",
        "Always say yes where the condition is true, unless a veto applies, such as 'review <- "
        "amount > 9000'.",
    ),
    many("--forbid", "CONCEPT", "Keep a column or concept out of every rule."),
    many(
        "--forbid-role",
        "CONCEPT ROLE",
        "No rule may ask that the concept is true (positive), ask that it is false (negative), or "
        "leave it out (irrelevant).",
        (str, _ROLE),
    ),
    many(
        "--threshold", "CONCEPT P", "Take a concept for true above this probability.", (str, float)
    ),
]
before_training = bundle("edits", *_OF_ANY_MODEL)
after_training = bundle(
    "edits",
    *_OF_ANY_MODEL,
    many(
        "--forbid-in",
        "TASK ID CONCEPT ROLE",
        "As --forbid-role, for one rule.",
        (str, int, str, _ROLE),
    ),
    many("--freeze", "TASK ID", "Keep a rule as it is in further training.", (str, int)),
    many("--release", "TASK ID", "Let training change a frozen rule again.", (str, int)),
    many("--remove", "TASK ID", "Take a rule out.", (str, int)),
)


drop_specification = click.option(
    "--drop-specification",
    is_flag=True,
    help="Drop the requirements that the run was trained with.",
)
own_encoder = click.option(
    "--encoder-from",
    metavar="MODULE:FUNCTION",
    help="Call this for a new instance of your own encoder, or for your fitted classifier.",
)
