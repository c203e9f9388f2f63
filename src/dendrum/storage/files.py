"""Saving a model to a file, and loading it."""

import os
from typing import Any

from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from dendrum._files import atomic_write
from dendrum._version import __version__
from dendrum.storage.archive import FORMAT, read_archive, read_start, write_archive
from dendrum.storage.checks import Fields, NewerFileError, require
from dendrum.storage.layout import is_fitted
from dendrum.storage.migrations import move_habits
from dendrum.storage.values import from_json, to_json

Path = str | os.PathLike[str]
# What Python and NumPy raise when a value from a file isn't what its place calls for.
_FAULTS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def save(model: Any, path: Path, *, notes: dict[str, Any] | None = None) -> None:
    """Write a fitted model to a small file that holds no code.

    The file is written whole or not at all, and every later version of Dendrum reads it.

    Parameters
    ----------
    model : estimator
        Any fitted Dendrum estimator. Other libraries' estimators and functions are refused, among
        its parameters too.
    path : str or path-like
        Where to write. A file that is there is replaced.
    notes : dict, optional
        Plain data to keep with the model, which `dendrum.storage.load_with_notes` gives back.

    Examples
    --------
    >>> import tempfile
    >>> from dendrum import DecisionTreeClassifier, load, save
    >>> tree = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(tree, f"{folder}/tree.dendrum")
    ...     load(f"{folder}/tree.dendrum").predict([[0.9]]).tolist()
    ['yes']
    """
    if not hasattr(model, "fit") or isinstance(model, type):
        raise TypeError(f"save takes a fitted model and then a path, but the model is {model!r}.")
    if not isinstance(notes, dict | None):
        raise TypeError(f"notes must be a dict, not {type(notes).__name__}.")
    path, arrays = os.fspath(path), list[NDArray[Any]]()
    contents = to_json({"model": model, "notes": notes or {}}, arrays, "model")
    check_is_fitted(model)
    try:
        # A model whose attributes were edited must fail now, and not on the day it is needed.
        _restore(Fields({"format": FORMAT, **contents}), arrays)
    except _FAULTS as error:
        raise ValueError(f"This model can't be saved, because {error}.") from error
    data = write_archive({"written_by": __version__, **contents}, arrays)
    with atomic_write(path) as file:
        file.write(data)


def load(path: Path) -> Any:
    """Read a model that `save` or ``dendrum fit`` wrote. Nothing in the file is run.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    estimator
        The model, which predicts the very bits that the saved one did. It lacks only what has an
        entry for each training row: ``estimators_samples_`` and the out-of-bag predictions.

    Raises
    ------
    ValueError
        If the file is truncated, altered, of another kind, or in a newer format.

    Examples
    --------
    >>> import tempfile
    >>> from dendrum import RandomForestRegressor, load, save
    >>> forest = RandomForestRegressor(5).fit([[0], [1], [2]], [0, 10, 20])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(forest, f"{folder}/forest.dendrum")
    ...     load(f"{folder}/forest.dendrum")
    RandomForestRegressor(n_estimators=5)
    """
    return load_with_notes(path)[0]


def load_with_notes(path: Path) -> tuple[Any, dict[str, Any]]:
    """Like `load`, but return the model and the ``notes`` that were saved with it.

    Examples
    --------
    >>> import tempfile
    >>> from dendrum import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([[0], [1]], [0, 10])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(tree, f"{folder}/tree.dendrum", notes={"unit": "kg"})
    ...     load_with_notes(f"{folder}/tree.dendrum")
    (DecisionTreeRegressor(), {'unit': 'kg'})
    """
    name = os.fspath(path)
    with open(name, "rb") as file:
        try:
            start = read_start(file)
        except ValueError as error:
            raise ValueError(f"{name!r} is not a Dendrum model file: {error}.") from None
        data = start + file.read()
    try:
        return _restore(*read_archive(data))
    except NewerFileError as error:
        message = f"{name!r} needs a newer version of Dendrum than {__version__}: {error}."
        raise ValueError(message) from None
    except _FAULTS as error:
        raise ValueError(f"The model file {name!r} is damaged: {error}.") from error


def _restore(header: Fields, arrays: list[NDArray[Any]]) -> tuple[Any, dict[str, Any]]:
    unused, version = dict(enumerate(arrays)), header.integer("format")
    notes = from_json(header.get("notes", dict), unused, version)
    require(isinstance(notes, dict), "its notes are garbled")
    if version < 2:
        move_habits(header.get("model", dict), notes)
    model = from_json(header.get("model", dict), unused, version)
    require(is_fitted(model), "it holds no fitted model")
    return model, notes
