"""The arrays of a fitted forest, and how they are built and unpacked."""
