"""Rule interventions as options of `train` and `edit`."""

import click

from cmr_model.cli.options import PATH, bundle, many, one

_ROLE = click.Choice(["positive", "negative", "irrelevant"])
_OF_ANY_MODEL = [
    many("--add", "RULE", "Add an expert rule, such as 'apple <- red & !square'."),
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
