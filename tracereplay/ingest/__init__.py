"""Reads logs into traces: one reader per format, chosen by content."""
