"""How a name is written, in formulas and in the definitions of numbers."""

import re

KEYWORDS = frozenset({
    "property", "cover", "assume", "let", "include",
    "forall", "exists", "in", "where", "not", "and", "xor", "or", "true", "false",
    "selected", "fires", "at_most", "at_least", "exactly", "any", "all",
    "concepts", "tasks", "group", "rules",
})  # fmt: skip

_BARE = re.compile(r"\w+")
_LIKE_A_CONSTANT = re.compile(r"\d+[eE]\d*")
_SPECIAL = re.compile(r'["\\{}*]')


def format_name(name: str) -> str:
    """A name, in quotes if it needs them."""
    if _BARE.fullmatch(name) and not name.isdecimal() and name.lower() not in KEYWORDS:
        return name
    return quoted(name)


def readable_name(name: str) -> str:
    """As `format_name`, for rules and for people. Only in a property file is `*` a pattern."""
    if _LIKE_A_CONSTANT.fullmatch(name):
        return quoted(name)
    return format_name(name).replace("\\*", "*")


def quoted(name: str) -> str:
    """A name in quotes, with its special characters escaped."""
    return '"' + _SPECIAL.sub(r"\\\g<0>", name) + '"'
