"""How well a model does on rows that it has not learnt from, for data in memory.

A `Dataset` holds the rows, and their answers as the `Predictions` of one of the `tasks`. A
`Validation` fills in what a model says of them. An `Evaluation` joins those to the model, and is
what the command line prints and the `report` shows.
"""
