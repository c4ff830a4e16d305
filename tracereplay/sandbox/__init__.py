"""Containment for processes that run untrusted code."""
