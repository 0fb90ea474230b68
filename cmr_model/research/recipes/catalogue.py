"""The built-in recipes by name. Listing them needs no torch."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from cmr_model.core.problem import Problem
from cmr_model.data.schema import Schema
from cmr_verify import InputError

RECIPE_NAMES = (
    "cebab",
    "celeba",
    "color-mnist",
    "cub",
    "gtsrb",
    "mnist-add",
    "mnist-add-incomplete",
)


def prepare_recipe(
    name: str, data_dir: Path, seed: int, schema: Schema | None = None
) -> Problem[Any]:
    """The problem of the recipe `name`, from the data set in `data_dir`, split by `seed`.

    The `schema` of a trained model names its encoder, which is then not fine-tuned again.
    """
    known = name.replace("_", "-")
    if known not in RECIPE_NAMES:
        hint = f"the recipes: {', '.join(RECIPE_NAMES)}"
        raise InputError(f'"{name}" is not among the built-in recipes', hint)
    from cmr_model.research.recipes import cebab, celeba, cub, gtsrb, mnist  # They need torch.

    recipes: dict[str, Callable[[Path, int], Problem[Any]]] = {
        "cebab": partial(cebab.prepare, schema=schema),
        "celeba": celeba.prepare,
        "color-mnist": mnist.coloured,
        "cub": cub.prepare,
        "gtsrb": gtsrb.prepare,
        "mnist-add": mnist.addition,
        "mnist-add-incomplete": mnist.incomplete_addition,
    }
    return recipes[known](data_dir, seed)
