"""Saving a model to a file, and loading it."""

import os
from functools import partial
from typing import Any

from numpy.typing import NDArray

from dendrum._files import atomic_write
from dendrum._threads import thread_count
from dendrum._version import __version__
from dendrum.model.holder import RecordHolder, has_record, record_of
from dendrum.model.predictor import Predictor
from dendrum.model.stored.fields import FORMAT, Fields, NewerFileError, require
from dendrum.model.stored.migrations import move_habits
from dendrum.storage.archive import read_archive, read_start, write_archive
from dendrum.storage.models import MakeHolder, make_estimator, make_predictor, restore_model
from dendrum.storage.values import from_json, to_json

Path = str | os.PathLike[str]
# What Python and NumPy raise when a value from a file isn't what its place calls for.
_FAULTS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def save(model: RecordHolder[Any], path: Path, *, notes: dict[str, Any] | None = None) -> None:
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
    record_of(model)
    try:
        # A model whose attributes were edited must fail now, and not on the day it is needed.
        _restore(Fields({"format": FORMAT, **contents}), arrays, make_estimator)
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
    return read_model(path, make_estimator)


def load_predictor(path: Path, *, n_jobs: int | None = None) -> Predictor:
    """Read a model file for serving. This imports neither scikit-learn nor pandas.

    Parameters
    ----------
    path : str or path-like
        The model file.
    n_jobs : int, default=None
        The threads for a large batch: -1 for all cores, None for one.

    Returns
    -------
    Predictor
        It has the model's methods for new rows, which give the very bits that `load`'s do, and its
        fitted attributes, such as ``classes_`` and ``feature_names_in_``. It can't be fitted again.

    Examples
    --------
    >>> import tempfile
    >>> from dendrum import RandomForestClassifier, load_predictor, save
    >>> forest = RandomForestClassifier(random_state=0)
    >>> _ = forest.fit({"kg": [3, 4, 25, 30]}, ["cat", "cat", "dog", "dog"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(forest, f"{folder}/pets.dendrum")
    ...     predictor = load_predictor(f"{folder}/pets.dendrum")
    >>> predictor.predict({"kg": 28}).tolist()
    ['dog']
    """
    thread_count(n_jobs)
    predictor = read_model(path, make_predictor)[0]
    if not record_of(predictor).methods:
        raise ValueError(f"The model in {os.fspath(path)!r} doesn't predict. Use dendrum.load.")
    predictor.n_jobs = n_jobs
    return predictor


def read_model(path: Path, make: MakeHolder) -> tuple[Any, dict[str, Any]]:
    """A file's model, in the holder that ``make`` gives, and its notes."""
    name = os.fspath(path)
    with open(name, "rb") as file:
        try:
            start = read_start(file)
        except ValueError as error:
            raise ValueError(f"{name!r} is not a Dendrum model file: {error}.") from None
        data = start + file.read()
    try:
        return _restore(*read_archive(data), make)
    except NewerFileError as error:
        message = f"{name!r} needs a newer version of Dendrum than {__version__}: {error}."
        raise ValueError(message) from None
    except _FAULTS as error:
        raise ValueError(f"The model file {name!r} is damaged: {error}.") from error


def _restore(
    header: Fields, arrays: list[NDArray[Any]], make: MakeHolder
) -> tuple[Any, dict[str, Any]]:
    unused, version = dict(enumerate(arrays)), header.integer("format")
    restore = partial(restore_model, version=version, make=make)
    notes = from_json(header.get("notes", dict), unused, restore)
    require(isinstance(notes, dict), "its notes are garbled")
    if version < 2:
        move_habits(header.get("model", dict), notes)
    model = from_json(header.get("model", dict), unused, restore)
    require(has_record(model), "it holds no fitted model")
    return model, notes
