"""Out-of-bag (OOB) predictions, and the scores and intervals that come from them."""
