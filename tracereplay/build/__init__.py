"""Turns an extension's sources into a library with the real compilers, and caches the result."""
