"""``dendrum predict``: a CSV row for each row of a table, a batch at a time."""

from argparse import Namespace

from dendrum.cli.csv_output import open_csv, text_for
from dendrum.cli.files import check_outputs, check_suffix
from dendrum.cli.outputs import choose_output
from dendrum.cli.saved import SavedModel
from dendrum.cli.terminal import notify
from dendrum.evaluation.drift import DriftWatch
from dendrum.evaluation.words import count
from dendrum.tables.options import quote

# A batch of narrow rows is cut up, so that many classes can't make it large.
_OUTPUT_CELLS = 400_000


def run(flags: Namespace) -> None:
    """Run the command."""
    check_outputs([flags.output], [flags.model_file, flags.data])
    check_suffix(flags.output, "CSV", ".csv")
    saved = SavedModel(flags, whole=bool(flags.reasons))
    outputs, as_text, n_rows = [choose_output(saved, flags)], text_for(flags.output), 0
    if flags.reasons:
        # What explains a model imports scikit-learn, which would delay every other prediction.
        from dendrum.cli.reasons import reasons_output

        outputs.append(reasons_output(saved.model, flags.reasons, as_text))
    names = [name for output in outputs for name in output.names]
    step = max(_OUTPUT_CELLS // len(names), 1)

    watch = saved.record.summary and DriftWatch(saved.record)
    with open_csv(flags.output) as write:
        for number, batch in enumerate(saved.batches()):
            ids = [batch.text(key).fillna("") for key in flags.id]
            if number == 0:
                write([map(as_text, _header([str(column.name) for column in ids], names))])
            for start in range(0, len(batch.lines), step):
                rows = slice(start, start + step)
                carried = [map(as_text, column.iloc[rows].tolist()) for column in ids]
                X = batch.features.iloc[rows]
                predicted = [column for output in outputs for column in output.compute(X)]
                write(zip(*carried, *predicted, strict=True))
            n_rows += len(batch.lines)
            if watch and len(batch.lines):
                watch.add(batch.features)
    if watch and watch.has_shifted():
        notify(" ".join(watch.drift().sentences(most=3)), "Drift")
    if flags.output and not flags.quiet:
        notify(f"Wrote {count(n_rows, 'prediction')} to {flags.output}", "Done")


def _header(ids: list[str], names: list[str]) -> list[str]:
    for position, name in enumerate(ids):
        if name in (*ids[:position], *names):
            raise ValueError(f"With that --id, the output would have two columns {quote(name)}.")
    return [*ids, *names]
