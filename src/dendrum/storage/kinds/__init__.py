"""What the model format keeps of each kind of estimator. Each file defines a `Layout`."""
