"""What lets tools that were written for scikit-learn's models read ours, and ours read theirs.

Nothing here takes part in fitting or predicting.
"""
