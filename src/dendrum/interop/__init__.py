"""What lets tools that were written for scikit-learn's trees and forests read ours.

Nothing here takes part in fitting or predicting.
"""
