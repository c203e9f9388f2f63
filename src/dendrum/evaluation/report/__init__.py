"""The HTML report. Every figure in it comes from rows that the model had not learnt from."""
