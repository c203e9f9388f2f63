"""AutoForest: a few different forests, blended and calibrated on their out-of-bag predictions."""
