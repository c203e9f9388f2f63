"""What a model may be asked to predict. Each task is a subclass of `base.Predictions`."""
