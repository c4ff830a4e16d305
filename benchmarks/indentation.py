"""Fits the weights by which indentation is guessed, and scores them on code held out of the fit.

python -m benchmarks.indentation CORPUS [--write]
"""

import argparse
import json
import random
import re
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from benchmarks import corpus
from tracereplay.source.habits import Habits
from tracereplay.source.indentation import Search
from tracereplay.source.lines import Line, describe
from tracereplay.source.prepare import prepare
from tracereplay.source.scanner import statements

FOLDS = 3
ROUNDS = 8
STEP = 0.15
LEAST_WEIGHT = 0.08


@dataclass
class Example:
    origin: str
    fold: int
    lines: list[Line]
    depths: list[int]


def examples(root):
    distinct = {code: (origin, name) for origin, name, code, _ in corpus.submissions(root) if code}
    for logged, (origin, name) in distinct.items():
        submission = prepare(logged)
        if submission.fault or "class" not in logged:
            continue
        collapsed = re.sub(r"[ \t]+", " ", submission.code)
        lines = describe(list(statements(collapsed)), collapsed.split("\n"))
        fold = zlib.crc32(problem_of(origin, name).encode()) % FOLDS
        yield Example(origin, fold, lines, list(true_depths(submission.code)))


def problem_of(origin, name):
    """Attempts at one problem are much alike, so they are held out together."""
    parts = name.split("/")
    return {"pages": parts[0].split("__")[-1], "agentic": "/".join(parts[1:3])}.get(origin, name)


def true_depths(code):
    raw = code.split("\n")
    widths = [0]
    for statement in statements(code):
        width = len(raw[statement.first]) - len(raw[statement.first].lstrip())
        widths = [*(each for each in widths if each < width), width]
        yield len(widths) - 1


def clues_along(example, habits, depths):
    found, nesting = Counter(), ()
    for index, depth in enumerate(depths):
        if index and not example.lines[index - 1].opens and example.lines[index - 1].word != "@":
            found.update(habits.clues(index, nesting, depth))
        nesting = nesting[:depth] + ((index,) if example.lines[index].opens else ())
    return found


def gradient(example, weights):
    """Of a hinge loss: the truth should be cheaper than any other nesting, by 1 per wrong line."""
    habits = Habits(example.lines, weights)

    def tempting(index, nesting, depth):
        return habits.cost(index, nesting, depth) - (depth != example.depths[index])

    rival, _ = Search(example.lines, tempting).best() or (example.depths, True)
    slopes = clues_along(example, habits, example.depths)
    slopes.subtract(clues_along(example, habits, rival))
    return {clue: slope for clue, slope in slopes.items() if slope}


def fit(training):
    """AdaGrad, averaged over the rounds."""
    weights, squares, mean = defaultdict(float), defaultdict(lambda: 1.0), Counter()
    shuffler = random.Random(0)
    for _ in range(ROUNDS):
        for example in shuffler.sample(training, len(training)):
            for clue, slope in gradient(example, weights).items():
                squares[clue] += slope**2
                weights[clue] -= STEP * slope / squares[clue] ** 0.5
        mean.update({clue: weight / ROUNDS for clue, weight in weights.items()})
    return {clue: round(mean[clue], 2) for clue in sorted(mean) if abs(mean[clue]) >= LEAST_WEIGHT}


def score(everything):
    tally = defaultdict(Counter)
    for fold in range(FOLDS):
        weights = fit([each for each in everything if each.fold != fold])
        for each in (each for each in everything if each.fold == fold):
            search = Search(each.lines, Habits(each.lines, weights).cost)
            depths, certain = search.best() or ([], False)
            right = depths == each.depths
            tally[each.origin].update(kernels=1, right=right, wrongly_certain=certain and not right)
    for origin, counts in sorted(tally.items()):
        print(origin, dict(counts), f"{counts['right'] / counts['kernels']:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--write", action="store_true", help="fit on all of it, and save")
    arguments = parser.parse_args()
    everything = list(examples(arguments.corpus))
    if arguments.write:
        saved = files("tracereplay.source") / "habits.json"
        saved.write_text(json.dumps(fit(everything), indent=0) + "\n")
    else:
        score(everything)


if __name__ == "__main__":
    main()
