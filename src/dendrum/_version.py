"""The version, apart from the package's own module so that the lowest layers can import it."""

__version__ = "2.0.0"
