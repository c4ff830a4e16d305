"""Pure functions from an attempt and its evidence to findings and a verdict."""
