"""The files that a command reads and writes."""

import hashlib
import os
from argparse import Namespace
from dataclasses import fields
from pathlib import Path

from dendrum._files import is_stream
from dendrum.cli.flags import KIND_FLAGS
from dendrum.tables.options import Options, quote

_PLAIN_TEXT = {".txt", ".dat", ".data"}
_TABLES = {".csv", ".tsv", ".psv", ".tab", ".json", ".jsonl", ".ndjson", ".parquet", ".pq"}
_TABLES |= {".feather", ".arrow", ".xlsx", ".xlsm", ".xls", ".ods"}
_FORMATS = _PLAIN_TEXT | _TABLES | {".html", ".pdf", ".docx", ".onnx", ".dendrum"}
_PACKINGS = {".gz", ".bz2", ".xz", ".zst", ".zip"}


def reading_options(flags: Namespace) -> Options:
    """What the flags say about how to read the data."""
    kinds: dict[str | int, str] = {}
    for flag in KIND_FLAGS:
        kind = "ignored" if flag == "drop" else flag
        for column in getattr(flags, flag, ()):
            if kinds.setdefault(column, kind) != kind:
                raise ValueError(f"--{flag} contradicts another flag about {quote(column)}.")
    names = [option.name for option in fields(Options) if option.name != "kinds"]
    return Options(**{name: getattr(flags, name) for name in names}, kinds=kinds)


def check_outputs(outputs: list[Path | None], inputs: list[Path]) -> None:
    """Refuse, before any work is done, an output that can't be written or would cost an input."""
    taken = dict.fromkeys(inputs, "an input")
    for path in filter(None, outputs):
        for other, role in taken.items():
            both_exist = path.exists() and other.exists()
            if path.samefile(other) if both_exist else path.resolve() == other.resolve():
                raise ValueError(f"Won't write to {path}: it is also {role}. Choose another name.")
        folder = path.resolve().parent
        if path.is_dir():
            raise ValueError(f"Can't write to {path}: it is a folder.")
        if not folder.is_dir():
            raise ValueError(f"Can't write to {path}: there is no folder {path.parent}.")
        if path.exists() and not os.access(path, os.W_OK):
            raise ValueError(f"Can't write to {path}: permission denied.")
        # A file is written beside its final name and then swapped in.
        if not is_stream(path) and not os.access(folder, os.W_OK | os.X_OK):
            raise ValueError(f"Can't write to {path}: permission denied in the folder {folder}.")
        taken[path] = "another output"


def check_suffix(path: Path | None, content: str, suffix: str) -> None:
    """Refuse a name that promises another format, such as test.csv or test.csv.gz for a model."""
    if path is None:
        return
    packing = path.suffix.lower() if path.suffix.lower() in _PACKINGS else ""
    unpacked = path.with_suffix("") if packing else path
    # Delimited text goes by several names, and may be gzipped. A model file is a zip archive.
    is_text = suffix == ".csv"
    others = _FORMATS - {suffix} - (_PLAIN_TEXT if is_text else set())
    packings = {"", ".gz"} if is_text else {"", ".zip"} if suffix == ".dendrum" else {""}
    if unpacked.suffix.lower() in others or packing not in packings:
        raise ValueError(
            f"Won't write {content} to {path}, which is named like another kind of file. "
            f"Name it {unpacked.stem}{suffix}."
        )


def checksum(path: Path) -> str | None:
    """What tells a file from any other. A pipe has none, since it can be read only once."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
