"""Machine code on disk: what the wheel shipped, and what this computer has compiled since.

A file holds one kernel, for one combination of argument types. Its name is a hash of all that the
code was made for: those types, the processor, and the versions of Python and Numba. It starts with
a checksum of its contents and of the source. So code that is stale or damaged is never loaded, and
is overwritten once the kernel has been compiled again.

Numba's own cache would not do. It misses a change in a callee's file, crashes on a damaged file,
and reads no folder that it can't write to. This one uses private parts of Numba.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from dendrum._jit import notices, processors

_SHIPPED = Path(__file__).with_name("shipped")
_PACKAGE = Path(__file__).parents[1]
_SETTINGS = vars(numba.config)
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_PLATFORM = (
    sys.implementation.cache_tag,
    EXTENSION_SUFFIXES[0],
    processors.ARCHITECTURE,
    numba.__version__,
    llvmlite.__version__,
)


def attach(dispatcher: Any) -> None:
    """Make a kernel look on disk before it compiles, and keep what it compiles."""
    if not isinstance(dispatcher._cache, NullCache):
        raise TypeError("a new dispatcher already has a cache")
    # Without its source, nothing would show that a kernel's code is stale.
    if Path(inspect.getfile(dispatcher.py_func)).is_file():
        dispatcher._cache = _KernelCache(dispatcher.py_func)


class _KernelCache(NullCache):
    """One kernel's files. Numba calls `load_overload`, and after compiling, `save_overload`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._folder = Path(inspect.getfile(function)).parent
        # A kernel calls only into its own folder, the engine and the top-level modules. They are
        # read now, while they still are what Python has imported.
        self._source = b"".join(
            [
                _digest(self._folder, "*.py"),
                _digest(_PACKAGE, "engine/**/*.py"),
                _digest(_PACKAGE, "model/*/*.py"),
                _digest(_PACKAGE, "simd/*.py"),
                _digest(_PACKAGE, "_jit/*.py"),
                _digest(_PACKAGE, "*.py"),
            ]
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, processors.CURRENT)
        paths = [folder / name for folder in _cache_folders(self._folder)]
        paths += [_SHIPPED / self._file_name(signature, kind) for kind in processors.RUNNABLE]
        for path in paths:
            if (entry := self._read(path, signature)) is None:
                continue
            try:
                needs_runtime, parts = entry
                # This loads all of the compiler, which takes longer than a small fit.
                if needs_runtime:
                    context.refresh()
                compiled = CompileResult._rebuild(context, *parts)
            except Exception as error:
                notices.warn_of_no_cache(error)
                return None
            _trace("loaded from", path)
            return compiled
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            # Such code holds addresses, which mean nothing to another process.
            if compiled.library.has_dynamic_globals:
                return
            parts = compiled._replace(type_annotation="")._reduce()
            contents = dumps((signature, compiled.target_context.enable_nrt, parts))
        except Exception as error:
            notices.warn_of_no_cache(error)
            return
        for folder in _cache_folders(self._folder):
            path = folder / self._file_name(signature, processors.CURRENT)
            # Half a file, after a full disk or a race, merely fails its checksum.
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self._checksum(path, contents) + contents)
                _trace("saved to", path)
                return
        notices.tell_of_unsaved_code(folder)

    def _read(self, path: Path, signature: Any) -> list[Any] | None:
        # Whatever is wrong with a file, compiling again mends it.
        with suppress(Exception):
            data = path.read_bytes()
            checksum, contents = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
            if checksum == self._checksum(path, contents):
                saved_signature, *entry = pickle.loads(contents)
                # Two named tuples of the same name give the same file name.
                if saved_signature == signature:
                    return entry
        return None

    def _checksum(self, path: Path, contents: bytes) -> bytes:
        return hashlib.sha256(self._source + path.name.encode() + contents).digest()

    def _file_name(self, signature: Any, processor: processors.Processor) -> str:
        function = self._function
        closure = [dumps(cell.cell_contents) for cell in function.__closure__ or ()]
        kernel = (function.__module__, function.__code__.co_firstlineno, closure)
        target = (*processor, *_PLATFORM, _SETTINGS["BOUNDSCHECK"])
        key = _short_hash(repr((kernel, list(map(str, signature)), target)))
        return f"{function.__name__.strip('<>')}-{key}.nbc"


def _cache_folders(source_folder: Path) -> list[Path]:
    """Where to keep the code of a folder's kernels. These are the places that Numba uses."""
    own_name = f"{source_folder.name}_{_short_hash(str(source_folder))}"
    if _SETTINGS["CACHE_DIR"]:
        return [Path(_SETTINGS["CACHE_DIR"], own_name)]
    return [source_folder / "__pycache__", Path(user_cache_dir("numba", False), own_name)]


def _short_hash(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:20]


@cache
def _digest(folder: Path, pattern: str) -> bytes:
    # The list of public names holds nothing that a kernel could call.
    paths = sorted(set(folder.glob(pattern)) - {_PACKAGE / "__init__.py"})
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


def _trace(action: str, path: Path) -> None:
    if _SETTINGS["DEBUG_CACHE"]:
        print(f"[cache] data {action} {str(path)!r}")
