"""Making ``isinstance(model, sklearn.ensemble.RandomForestClassifier)`` and the like true.

Our classes become virtual subclasses of scikit-learn's, so they inherit no code from them.
Importing those classes takes a tenth of a second, so we wait until something else imports them.
"""

import sys
from abc import ABCMeta
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

from dendrum._fitted import own_class
from dendrum.interop.private import BASE_FOREST

_TASKS = ("Classifier", "Regressor")
_FORESTS = ("RandomForest", "ExtraTrees", "Bagging")
# The classes that have a namesake in Dendrum, by the module that holds them.
_NAMESAKES = {
    "sklearn.tree": [kind + task for kind in ("DecisionTree", "ExtraTree") for task in _TASKS],
    "sklearn.ensemble": [kind + task for kind in _FORESTS for task in _TASKS],
    BASE_FOREST.module: [BASE_FOREST.name],
}
_markers: list[type] = []


def _passes_for(kind: type, name: str) -> bool:
    # Any forest of ours is a forest. But a quantile forest, say, must not pass for the random
    # forest that it derives from, since tools would then take its mean for its prediction.
    if name == BASE_FOREST.name:
        return any(base.__name__ == name and own_class(base) is base for base in kind.__mro__)
    return getattr(own_class(kind), "__name__", None) == name


def _register(module: ModuleType) -> None:
    for name in _NAMESAKES[module.__name__]:
        theirs = getattr(module, name, None)
        if isinstance(theirs, ABCMeta):
            hook = classmethod(lambda _, kind, name=name: _passes_for(kind, name))  # type: ignore[misc]
            # The registry refers to a class weakly, so `_markers` keeps it alive.
            marker: type = ABCMeta(name, (), {"__subclasshook__": hook})
            _markers.append(theirs.register(marker))


class _RegisteringLoader(Loader):
    """Runs a module with its real loader, and then registers our classes with those in it."""

    def __init__(self, loader: Loader) -> None:
        self.loader = loader

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        _register(module)


class _Watcher(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in _NAMESAKES:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            # Python 3.11 still allows finders of an older kind, which lack this method.
            if not hasattr(finder, "find_spec"):
                continue
            spec = finder.find_spec(fullname, path, target)
            if spec is not None and spec.loader is not None:
                spec.loader = _RegisteringLoader(spec.loader)
                return spec
        return None


def register_when_imported() -> None:
    """Register with the classes that are imported already, and with the others once they are."""
    for name in _NAMESAKES.keys() & sys.modules.keys():
        _register(sys.modules[name])
    sys.meta_path.insert(0, _Watcher())
