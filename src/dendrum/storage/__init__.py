"""Model files and pickles. docs/model-format.md describes their format."""

from dendrum.model.stored.pickles import new_model as new_model
from dendrum.model.stored.pickles import restore_record as restore_record
from dendrum.storage.files import load, load_predictor, load_with_notes, save

__all__ = ["load", "load_predictor", "load_with_notes", "save"]
