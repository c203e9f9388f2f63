"""Random survival forests, for times to an event that some rows have not had yet."""
