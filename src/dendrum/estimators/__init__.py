"""The scikit-learn classes, with a folder for each kind of model."""
