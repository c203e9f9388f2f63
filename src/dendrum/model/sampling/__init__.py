"""Drawing the rows of each member: for a fit, and again to find its out-of-bag rows."""
