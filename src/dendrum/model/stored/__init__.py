"""The stored form of a model, which files and pickles share. See docs/model-format.md."""
