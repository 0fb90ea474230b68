"""A property file to begin with: a rulebook's names, and patterns to adapt, all in comments.

The patterns take no notice of the rules. A property read off the rules would pass by construction.
"""

from collections.abc import Iterable, Iterator

from cmr_verify.rulebook.model import Rulebook
from cmr_verify.rulebook.names import format_name

_WIDTH = 96
_OPENING = """\
Write here what the model must do, from your requirements and not from its rules.
The statements below are patterns, filled in with arbitrary names: adapt one, and remove its #.
Until then, cmr-verify check refuses this file, since it has nothing to check."""


def starter(rulebook: Rulebook) -> str:
    """The text of the file."""
    paragraphs = [_OPENING, "\n".join(_names(rulebook)), *map("\n".join, _patterns(rulebook))]
    commented = ("".join(f"# {line}\n" for line in each.splitlines()) for each in paragraphs)
    return "\n".join(commented)


def _names(rulebook: Rulebook) -> Iterator[str]:
    yield from _listed("Tasks", rulebook.task_by_name)
    for classes in rulebook.classes:
        yield from _listed(f"Classes of {format_name(classes.name)}", classes.tasks)
    for group in rulebook.groups:
        yield from _listed(f"Concepts of {format_name(group.name)} ({group.kind})", group.members)
    if loose := [concept for concept in rulebook.concepts if concept not in rulebook.group_of]:
        yield from _listed("Other concepts" if rulebook.groups else "Concepts", loose)


def _listed(title: str, names: Iterable[str]) -> Iterator[str]:
    """Lines that break only between names, so that each can be copied."""
    line = f"{title}:"
    for name in map(format_name, names):
        if len(line) + len(name) > _WIDTH:
            yield line
            line = "   "
        line += f" {name},"
    yield line.removesuffix(",")


def _patterns(rulebook: Rulebook) -> Iterator[tuple[str, str]]:
    """Each is a remark and a statement."""
    task = format_name(rulebook.tasks[0].name)
    if rulebook.concepts:
        first, last = (format_name(rulebook.concepts[end]) for end in (0, -1))
        yield "What a decision requires:", f"property required: {task} -> {first}"
        yield "What rules a decision out:", f"property ruled_out: {last} -> !{task}"
        remark = "What must happen. Where the model can choose to say no, this takes a guard:"
        yield remark, f"property always: {first} -> {task}"
        group = rulebook.group_of.get(rulebook.concepts[-1])
        item = f"group({format_name(group.name)})" if group else last
        yield "What no rule may look at:", f"property blind: rules_ignore({task}, {item})"
    for number in list(rulebook.numbers)[:1]:
        remark = "A number may be compared with any constant, also between its cuts:"
        yield remark, f"property in_range: 0 <= {format_name(number)} < 18 -> !{task}"
    if rulebook.classes:
        members = ", ".join(map(format_name, rulebook.classes[0].tasks))
        remark = "A class set never has two true tasks, but it may have none:"
        yield remark, f"property always_a_class: exactly(1, {members})"
    elif rulebook.tasks[1:]:
        yield "If the tasks are classes:", "property one_at_a_time: at_most(1, tasks)"
    yield (
        "A model that always says no passes most properties, but not this:",
        "cover every_task_is_allowed: forall y in tasks: y",
    )
    if rulebook.concepts[1:]:
        yield (
            "What you believe of every input. Nothing is proved of inputs that break it:",
            f"assume never_together: !({first} & {last})",
        )
