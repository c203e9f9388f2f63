"""``dendrum export``: a saved model as ONNX."""

from argparse import Namespace

from dendrum._files import atomic_write
from dendrum.cli.files import check_outputs
from dendrum.cli.terminal import notify
from dendrum.storage import load


def run(flags: Namespace) -> None:
    """Run the command."""
    check_outputs([flags.output], [flags.model_file])
    if flags.output.suffix.lower() != ".onnx":
        raise ValueError(f"The export is ONNX, so name the file {flags.output.stem}.onnx.")
    model = load(flags.model_file)
    from dendrum.export import to_onnx

    content = to_onnx(model).SerializeToString()
    with atomic_write(flags.output) as file:
        file.write(content)
    if not flags.quiet:
        notify(f"Wrote {flags.output}", "Done")
