"""Model files and pickles. docs/model-format.md describes their format."""

from dendrum.storage.files import load, load_with_notes, save
from dendrum.storage.pickles import new_model as new_model
from dendrum.storage.pickles import restore_record as restore_record

__all__ = ["load", "load_with_notes", "save"]
