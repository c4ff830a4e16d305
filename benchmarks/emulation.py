"""Compares emulated verdicts with a GPU's, on real kernels.

Usage: python -m benchmarks.emulation CORPUS FOLDER [cuda] [cpu]

Each device named is replayed and saved in FOLDER, which can be carried from a machine with a GPU
to one without. Then the two saved runs are compared.

Few real kernels get past their binding, so most are taken with that mended. The kernels
themselves, and the code that launches them, stay as they are. The few that need a stock build
are left unverified on both sides.
"""

import ast
import re
import sys
from collections import Counter
from pathlib import Path

import tracereplay
from benchmarks import corpus
from tests.support import without_stock_builds
from tracereplay.source import cpp

UNMENDED_EVERY = 4
LARGEST = {"batch_size": 4}
LARGEST_SIZE = 64
# A few kernels never end, and each holds the GPU for a whole time-out.
OPTIONS = {"cuda": {"timeout": 15}, "cpu": {}}


def mended(code):
    """With its functions declared or bound once, and without what only an older torch accepts."""
    current = re.sub(r"(AT_DISPATCH\w*\([^;{]*?)\.type\(\)", r"\1.scalar_type()", code)
    tree = ast.parse(re.sub(r"-+std=c\+\+\d+", "-O3", current))
    strings = [node for node in ast.walk(tree) if isinstance(getattr(node, "value", 0), str)]
    source = max((node.value for node in strings if "__global__" in node.value), key=len)
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("load_inline"):
            keywords = {each.arg: each.value for each in call.keywords}
            if "PYBIND11_MODULE" in code:
                keywords.pop("functions", None)
            if "PYBIND11_MODULE" in source:
                keywords["cpp_sources"] = ast.Constant("")
            elif "PYBIND11_MODULE" not in code:
                items = (item for item in cpp.items(cpp.mask(source)) if item.kind == "function")
                launchers = [
                    item for item in items if not re.search("__global__|__device__", item.head)
                ]
                keywords["cpp_sources"] = ast.Constant("".join(f"{f.head};" for f in launchers))
            call.keywords = [ast.keyword(*pair) for pair in keywords.items()]
    return ast.unparse(tree)


def cut_down(reference):
    tree = ast.parse(reference)
    for statement in tree.body:
        if isinstance(statement, ast.Assign):
            most = LARGEST.get(ast.unparse(statement.targets[0]), LARGEST_SIZE)
            for node in ast.walk(statement.value):
                if isinstance(node, ast.Constant) and type(node.value) is int:
                    node.value = min(node.value, most)
    return ast.unparse(tree)


def records(folder):
    real = [each for each in corpus.kernels(folder) if each["reference_code"]]
    chosen = {}
    for at, record in enumerate(real):
        if record["id"].startswith("agentic"):
            record["reference_code"] = cut_down(record["reference_code"])
        if at % UNMENDED_EVERY == 0:
            chosen[record["kernel_code"]] = record
        if "<<<" in record["kernel_code"]:
            try:
                code = mended(record["kernel_code"])
            except (SyntaxError, ValueError):
                continue
            chosen.setdefault(code, record | {"id": f"{record['id']}+", "kernel_code": code})
    return list(chosen.values())


def kind(each):
    return f"{each.verdict}, {'launches' if each.custom_launches else 'never launches'}"


def explained(each):
    return (
        f"{each.verdict} {each.category}: {each.findings[0].message}" if each.category else "pass"
    )


def report(on_gpu, emulated):
    pairs = list(zip(on_gpu.diagnoses, emulated.diagnoses, strict=True))
    judged = [(gpu, cpu) for gpu, cpu in pairs if cpu.verdict != "unverified"]
    agreed = [(gpu, cpu) for gpu, cpu in judged if gpu.verdict == cpu.verdict]
    print(f"GPU: {on_gpu.machine}\nemulated: {emulated.machine}")
    print(
        f"{len(judged)} of {len(pairs)} get an emulated verdict, and {len(agreed)} of those agree"
    )
    print(f"{sum(gpu.category == cpu.category for gpu, cpu in agreed)} have the same category too")
    totals = [Counter(kind(gpu) for gpu, _ in each) for each in (pairs, judged, agreed)]
    for name in sorted(totals[0]):
        print(
            "  on the GPU {}: {}, of which {} judged and {} alike".format(
                name, *(t[name] for t in totals)
            )
        )
    for gpu, cpu in pairs:
        if (gpu.verdict, gpu.category) != (cpu.verdict, cpu.category):
            print(f"{gpu.trace}\n  GPU: {explained(gpu)[:200]}\n  emulated: {explained(cpu)[:200]}")


def main():
    source, folder, *devices = sys.argv[1:]
    Path(folder).mkdir(exist_ok=True)
    for device in devices:
        path = corpus.write(records(Path(source)), Path(folder, "records.jsonl"))
        with without_stock_builds():
            tracereplay.diagnose(
                path, device=device, timing=False, out=Path(folder, device), **OPTIONS[device]
            )
    if all(Path(folder, device).exists() for device in ("cuda", "cpu")):
        report(*(tracereplay.load(Path(folder, device)) for device in ("cuda", "cpu")))


if __name__ == "__main__":
    main()
