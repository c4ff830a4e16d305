"""The fast build: device code through nvcc without torch's headers, host code through g++.

docs/architecture.md explains the steps. What is not understood is left to the stock build.
"""


class DeclinedError(Exception):
    """The fast build cannot vouch for this source; the message says why."""
