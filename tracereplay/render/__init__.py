"""Presents results. Text from a log is data in every output, never markup or a control code."""
