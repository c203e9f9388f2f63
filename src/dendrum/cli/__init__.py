"""The ``dendrum`` command. Each subcommand is a module, imported only when it runs."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from dendrum.cli.flags import parse
from dendrum.cli.terminal import complain, reporting


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. A mistake gets one line on standard error."""
    flags = parse(sys.argv[1:] if arguments is None else arguments)
    try:
        load = _import_for_good if arguments is None else import_module
        command = load(f"dendrum.cli.{flags.command}")
        with reporting(flags.quiet):
            command.run(flags)
    except KeyboardInterrupt:
        complain("Interrupted.")
        return 130
    except BrokenPipeError:
        # The reader has had enough, as `head` does.
        return 141
    except Exception as error:
        if os.environ.get("DENDRUM_TRACEBACK"):
            raise
        complain(_explain(error))
        return 1
    return 0


def _import_for_good(name: str) -> ModuleType:
    """Import into a process of our own, whose modules need never be searched for garbage.

    Those searches, while importing and again on exit, take about a quarter of a short command.
    """
    gc.disable()
    module = import_module(name)
    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    return module


def _explain(error: Exception) -> str:
    from dendrum._parameters import ParameterError
    from dendrum.cli.wording import flag, word
    from dendrum.schema.notices import Option

    if isinstance(error, ParameterError):
        name, expected, value = error.args
        return f"{flag(Option(name))} must be {expected}, not {value!r}."
    if isinstance(error, OSError) and error.strerror:
        return error.strerror + (f": {error.filename}" if error.filename else ".")
    if isinstance(error, MemoryError):
        return "Out of memory. Fewer --trees or a larger --min-samples-leaf need less."
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return word(error)
    return f"Unexpected {type(error).__name__}: {error}. Set DENDRUM_TRACEBACK=1 to see where."
