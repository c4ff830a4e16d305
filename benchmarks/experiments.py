"""Times what the further experiments add to the replay of a small kernel that passes.

Usage: python -m benchmarks.experiments
"""

import time
from contextlib import closing
from statistics import median
from unittest import mock

from tests.support import SWISH, SWISH_REFERENCE
from tracereplay.model.evidence import Experiment
from tracereplay.model.options import Options
from tracereplay.model.progress import Progress
from tracereplay.replay.answers import AnswerBook
from tracereplay.replay.inquiry import match
from tracereplay.replay.station import Station

ROUNDS = 3
EXPERIMENT = Experiment(
    code=SWISH,
    reference=SWISH_REFERENCE,
    protocol="standard",
    precision=None,
    tolerance=None,
    sees_reference=True,
)


def seconds(station):
    # A replay of another problem makes it forget the reference's answers.
    station.replay(EXPERIMENT.model_copy(update={"reference": None}))
    started = time.monotonic()
    evidence = station.replay(EXPERIMENT).evidence
    assert evidence.matches, evidence
    return time.monotonic() - started


def main():
    whole, bare = [], []
    with closing(Station(Options(), Progress())) as station:
        seconds(station)  # builds it
        for _ in range(ROUNDS):
            whole.append(seconds(station))
            with (
                mock.patch.multiple(match, examine=lambda *_: None, weakness=lambda _: None),
                mock.patch.object(AnswerBook, "_try", return_value=[]),
            ):
                bare.append(seconds(station))
    print(f"{station.machine()}\n{median(whole):.2f} s with them, {median(bare):.2f} s without")


if __name__ == "__main__":
    main()
