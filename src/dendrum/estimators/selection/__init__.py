"""Choosing features by testing each against shuffled copies of them all."""
