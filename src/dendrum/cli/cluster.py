"""``dendrum fit`` with ``--scheduler`` or ``--workers``.

A table that suits one machine is read here, and only its trees grow on the cluster. Of a larger
one, a random sample settles what each column is, and the workers read the rest in the same way.
"""

import logging
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dendrum._threads import thread_count
from dendrum.cli.dataset import DataFile, read_data_file
from dendrum.cli.files import check_outputs, reading_options
from dendrum.cli.recipe import Recipe
from dendrum.cli.terminal import notify
from dendrum.cli.training import announce, fit_and_test, read_data, read_roles
from dendrum.dask import _load
from dendrum.evaluation.evaluation import Evaluation
from dendrum.evaluation.validation import Validation
from dendrum.evaluation.words import count
from dendrum.model.holder import decision_of
from dendrum.schema.notices import collecting
from dendrum.tables import parts
from dendrum.tables.options import Options, find_column
from dendrum.tables.values import is_whole

# The most cells that are read here, whether they are all of a table or a sample.
MOST_CELLS = 20_000_000
_SAMPLE_ROWS = 200_000


def fit_on_cluster(flags: Namespace, recipe: Recipe) -> tuple[DataFile, Evaluation]:
    """Read the data, and fit and test a forest on a cluster."""
    _load("_cluster")  # A missing extra should be told before a long read.
    if not parts.is_parquet(flags.data):
        if flags.memory_budget:
            raise ValueError("--memory-budget applies only to Parquet files.")
        file = read_data(flags)
        with _open_cluster(flags) as client:
            return file, fit_and_test(file, recipe, client)

    paths = parts.find_files(flags.data)
    check_outputs([flags.output, flags.report], paths)
    names, found = parts.find_parts(paths)
    target, n_rows = names[find_column(names, flags.target)], sum(len(p.rows) for p in found)
    if n_rows * len(names) <= MOST_CELLS and not flags.memory_budget:
        file = announce(_read_together([part.read(names) for part in found], flags), flags)
        with _open_cluster(flags) as client:
            return file, fit_and_test(file, recipe, client)

    for flag in (f"--{name}" for name in ("report", "time", "by") if getattr(flags, name)):
        raise ValueError(
            f"{flag} needs the whole table here, so it takes at most {MOST_CELLS:,} cells and no "
            "--memory-budget. Use it on some of the files."
        )
    share = min(_SAMPLE_ROWS, MOST_CELLS / len(names)) / n_rows
    with _open_cluster(flags) as client:
        if not flags.quiet:
            notify(f"Reading {count(n_rows, 'row')} from {count(len(paths), 'file')}.")
        draw = partial(parts.Part.sample, columns=names, target=target, share=share)
        # Dask would take a part for a plain tuple.
        samples = client.gather([client.submit(partial(draw, part)) for part in found])
        return _fit_parts(_read_sample(samples, flags), found, flags, recipe, client)


@contextmanager
def _open_cluster(flags: Namespace) -> Iterator[Any]:
    from distributed import LocalCluster
    from distributed.system import MEMORY_LIMIT

    with ExitStack() as stack:
        cluster = flags.scheduler
        if flags.workers:
            local = LocalCluster(
                n_workers=flags.workers,
                threads_per_worker=max(1, thread_count(flags.jobs) // flags.workers),
                # This process holds the model, so it needs a share too.
                memory_limit=MEMORY_LIMIT // (flags.workers + 1),
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            )
            cluster = stack.enter_context(local)
        module = _load("_cluster")
        try:
            with module.connect(cluster) as client:
                yield client
        except module.WorkerMemoryError as error:
            # The usual advice for a lack of memory, a smaller forest, would be of no use.
            raise ValueError(str(error)) from error


def _read_together(tables: list[Any], flags: Namespace, *, is_sample: bool = False) -> DataFile:
    """Rows from several files, read just as one file of them would be."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.parquet")
        parts.write_together(tables, path)
        file = read_data_file(path, reading_options(flags), read_roles(flags), is_sample=is_sample)
        return _retold(file, name=flags.data.name)


def _retold(file: DataFile, **changes: Any) -> DataFile:
    return file._replace(data=replace(file.data, origin=replace(file.data.origin, **changes)))


def _read_sample(tables: list[Any], flags: Namespace) -> DataFile:
    sample = _read_together(tables, flags, is_sample=True)
    return _retold(sample, dropped={})._replace(is_whole=False)


def _fit_parts(
    sample: DataFile, found: list[parts.Part], flags: Namespace, recipe: Recipe, client: Any
) -> tuple[DataFile, Evaluation]:
    n_rows = sum(len(part.rows) for part in found)
    announce(sample._replace(n_rows=n_rows), flags)
    forest, data = recipe.prepare(sample)
    forest.set_params(oob_score=True, verbose=int(recipe.plan.verbose))
    arguments = _lazy_arguments(sample, found, reading_options(flags))
    with collecting() as notices:
        summary = _load("_fitting").fit(forest, arguments, client, flags.memory_budget)
    forest.verbose = 0
    for notice in notices:
        if notice.kind != "rows_never_out_of_bag":
            notice.warn()

    scored, file = summary.data, sample._replace(n_rows=summary.n_rows)
    if dropped := n_rows - summary.n_rows:
        reason = "no target" + " or weight zero" * (data.weights is not None)
        file = _retold(file, dropped={reason: dropped})
        notify(f"Dropped {count(dropped, 'row')} with {reason}.")
    if summary.sample_rows < summary.n_rows:
        notify(
            f"The table is past the workers' memory budget, so each tree learnt from a random "
            f"{count(summary.sample_rows, 'row')}, and the score is that of "
            f"{count(len(scored.targets), 'row')}."
        )
    weights = np.ones(len(scored.targets)) if scored.weights is None else scored.weights
    labels: dict[str, Any] = {"labels": tuple(scored.classes[0].tolist())} if scored.classes else {}
    rows: dict[str, Any] = {
        "targets": scored.targets[:, 0],
        "weights": weights,
        "groups": scored.groups,
    }
    held_out = replace(data.truth, **rows, **labels).with_values(
        summary.oob.means(decision_of(forest))
    )
    validation = Validation(
        "out-of-bag", data, held_out.decided_by(forest, np.arange(len(weights)))
    )
    if not len(validation.rows):
        raise ValueError("Every tree drew every row, so none is left to test on. Raise --trees.")
    return file, Evaluation(forest, data, validation)


def _lazy_arguments(sample: DataFile, found: list[parts.Part], options: Options) -> tuple[Any, ...]:
    """X, y, the weights and the groups, which Dask reads from each part whenever it needs them."""
    import dask
    import dask.dataframe as dd

    roles, features = sample.data.origin.roles, dict(sample.table.features)
    target, weights, groups = roles["target"], roles.get("weights"), roles.get("groups")
    labels = list(sample.data.truth.line_labels)
    holds_labels = labels and sample.table.frame[target].dtype.kind != "i"
    kinds = features | {target: labels if holds_labels else "numeric"}
    kinds |= {name: kind for name, kind in ((groups, "categorical"), (weights, "numeric")) if name}
    read = partial(_read_part, kinds=kinds, options=options, cell_formats=sample.table.cell_formats)
    read = partial(read, target=target, weights=weights)
    blocks = [dask.delayed(partial(read, part), pure=False)() for part in found]
    with dask.config.set({"dataframe.convert-string": False}):
        table = dd.from_delayed(blocks, meta=sample.table.frame[list(kinds)][:0], verify_meta=False)
    return table[list(features)], *(name and table[name] for name in (target, weights, groups))


def _read_part(part: parts.Part, target: str, weights: str | None, **how: Any) -> pd.DataFrame:
    frame = part.convert(**how)
    frame = frame[frame[target].notna()]
    if weights is not None:
        frame = frame[frame[weights] != 0]
    if frame[target].dtype.kind == "f" and is_whole(frame[target].to_numpy()):
        # It was the gaps that made these labels floats.
        frame = frame.astype({target: np.int64})
    return frame
