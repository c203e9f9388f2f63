"""Turning the values of a table into small integer codes, once for a whole forest."""
