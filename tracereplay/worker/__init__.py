"""Runs in child processes. It is the only code that imports torch or a submission."""
