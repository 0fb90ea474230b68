"""The first release's paths to the modules of its public names, for programs and pickles."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_CORE = ("errors", "evaluation", "predictions", "problem", "settings", "vocabulary")
_MOVED = {
    **{f"cmr_model.{name}": f"cmr_model.core.{name}" for name in _CORE},
    "cmr_model.examples": "cmr_model.training.examples",
    "cmr_model.loading": "cmr_model.api",
    "cmr_model.reasoner": "cmr_model.cmr.reasoner",
}


class _Aliases(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(_MOVED[module.__name__])


def install() -> None:
    """Have each old path import the module from where it is now."""
    sys.meta_path.append(_Aliases())
