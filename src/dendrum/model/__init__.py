"""What a fitted model is: its schema, its trees, how it predicts, and its stored form."""
