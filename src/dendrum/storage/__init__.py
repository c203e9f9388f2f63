"""The model file. docs/deployment.md describes its format."""

from dendrum.storage.files import load, load_with_notes, save

__all__ = ["load", "load_with_notes", "save"]
