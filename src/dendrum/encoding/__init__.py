"""From any array or data frame to the checked numbers that the learners read."""
