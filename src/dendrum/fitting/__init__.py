"""The steps from the arguments of ``fit`` to a fitted record."""
