"""Each kind of fitted model: its record, how it predicts, and its stored form."""
