"""What a fit leaves behind: the fitted record, and its parts."""
