"""Writing a file whole or not at all."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

# The signals that end a process at once, without running its ``finally`` clauses.
_ENDINGS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
# The unfinished files, each with the process that writes it, since a fork inherits this.
_drafts: dict[Path, int] = {}


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file that takes the place of ``path`` only once it is complete and on disk."""
    if is_stream(path):
        # Opening /dev/stdout by its name would empty the file that the shell appends to.
        descriptor = _find_descriptor(Path(path))
        with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".dendrum-{secrets.token_hex(6)}.part")
    # What replaces a file is private until it has that file's owner and permissions.
    create = partial(os.open, mode=0o600 if target.exists() else 0o666)
    try:
        with _removing(draft):
            with open(draft, "xb", opener=create) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                _copy_access(target, draft)
            draft.replace(target)
    except OSError as error:
        if str(error.filename) == str(draft):
            error.filename = os.fspath(path)
        raise


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Whether a path can only be written through, as a pipe, a device or an open descriptor."""
    place = Path(path)
    return place.exists() and (not place.is_file() or _find_descriptor(place) is not None)


def _find_descriptor(path: Path) -> int | None:
    """The open descriptor that an existing path such as /dev/stdout leads to, if any."""
    if path.parent.resolve() == Path("/dev/fd").resolve():
        return int(path.name)
    return _find_descriptor(path.parent / path.readlink()) if path.is_symlink() else None


def _copy_access(target: Path, draft: Path) -> None:
    if os.name == "posix":
        old = target.stat()
        with suppress(OSError):  # A user may choose among their groups, and only root the owner.
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    shutil.copymode(target, draft)


@contextmanager
def _removing(draft: Path) -> Iterator[None]:
    """Remove a draft however the block ends. A signal that the program handles is left to it."""
    may_handle = threading.current_thread() is threading.main_thread()
    taken = [one for one in _ENDINGS if may_handle and signal.getsignal(one) == signal.SIG_DFL]
    _drafts[draft] = os.getpid()
    try:
        for number in taken:
            signal.signal(number, _end_without_drafts)
        yield
    finally:
        draft.unlink(missing_ok=True)
        del _drafts[draft]
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _end_without_drafts(number: int, frame: object) -> None:
    for draft, process in list(_drafts.items()):
        if process == os.getpid():
            with suppress(OSError):
                draft.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
