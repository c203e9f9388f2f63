"""``dendrum compile``: build the kernels now, so that no later run has to wait for them."""

from argparse import Namespace

from dendrum._jit import notices
from dendrum.cli.terminal import notify, show
from dendrum.cli.workload import run_common, run_rare


def run(flags: Namespace) -> None:
    """Run the command."""
    # That notice would recommend this very command.
    notices.GIVEN.add("long wait")
    for run_jobs, subject in (
        (run_common, "the default models"),
        (run_rare, "the other criteria and sparse tables, which can take some minutes"),
    ):
        if not flags.quiet:
            notify(f"Compiling {subject}.")
        run_jobs()
        if notices.GIVEN & {"unsaved", "no cache"}:
            raise OSError(
                "The compiled code could not be kept. Set NUMBA_CACHE_DIR to a writable folder."
            )
    show("Everything is compiled for this computer.")
