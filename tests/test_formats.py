"""Every format gives the same story: a failed test, then a submission, on one reference."""

import gzip
import json
import random
import zipfile
from importlib import import_module

import pandas as pd
import pytest

import tracereplay
from tests.support import (
    SAMPLES,
    SWISH,
    SWISH_REFERENCE,
    TRITON,
    TRITON_REFERENCE,
    cli,
    plain_model,
    turn,
)
from tracereplay.ingest.files import read_file
from tracereplay.ingest.prompt import reference_in

STUB = plain_model("return x")
PROMPT = (
    f"Here is an example:\n```\n{TRITON_REFERENCE}```\nAnd its solution:\n```\n{TRITON}```\n"
    f"You are given this architecture:\n\n{SWISH_REFERENCE}\nNote: name yours ModelNew."
)
STEPS = [
    ("a", "run_correctness", {"kernel_code": SWISH}, "run_correctness FAILED: it differs."),
    ("b", "submit_kernel", {"kernel_code": STUB}, "submit_kernel PASSED: all trials passed."),
]
ASKED = {"role": "user", "content": PROMPT}


def conversation(make):
    return [ASKED, *(item for step in STEPS for item in make(*step))]


OPENAI = conversation(
    lambda key, name, arguments, said: [
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [
                {"id": key, "function": {"name": name, "arguments": json.dumps(arguments)}}
            ],
        },
        {"role": "tool", "tool_call_id": key, "content": said},
    ]
)
RESPONSES = conversation(
    lambda key, name, arguments, said: [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Thinking."}]},
        {"type": "function_call", "call_id": key, "name": name, "arguments": json.dumps(arguments)},
        {"type": "function_call_output", "call_id": key, "output": said},
    ]
)
ANTHROPIC = conversation(
    lambda key, name, arguments, said: [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": key, "name": name, "input": arguments}],
        },
        {
            "role": "user",
            "content": [
                {
                    "type": "tool_result",
                    "tool_use_id": key,
                    "content": [{"type": "text", "text": said}],
                }
            ],
        },
    ]
)
SAMPLE = {
    "id": "swish",
    "epoch": 1,
    "attachments": {"1": PROMPT},
    "messages": [
        {"role": "user", "content": "attachment://1"},
        *conversation(
            lambda key, name, arguments, said: [
                {
                    "role": "assistant",
                    "content": "",
                    "tool_calls": [{"id": key, "function": name, "arguments": arguments}],
                },
                {"role": "tool", "tool_call_id": key, "function": name, "content": said},
            ]
        )[1:],
    ],
}
INSPECT = {"version": 2, "eval": {"model": "m"}}
LOGS = {
    "openai": {"messages": OPENAI},
    "responses": {"input": RESPONSES},
    "anthropic": ANTHROPIC,
    "inspect": INSPECT | {"samples": [SAMPLE]},
    "atif": {
        "schema_version": "ATIF-v1.4",
        "steps": [
            {"source": "user", "message": PROMPT},
            *(
                {
                    "source": "agent",
                    "tool_calls": [
                        {"tool_call_id": key, "function_name": name, "arguments": arguments}
                    ],
                    "observation": {"results": [{"source_call_id": key, "content": said}]},
                }
                for key, name, arguments, said in STEPS
            ),
        ],
    },
    "trajectory": {
        "problem_id": 1,
        "level": 1,
        "outcome": "correct",
        "turns": [
            {
                "messages_in": [ASKED],
                "response": [
                    {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
                ],
                "tool_calls": [
                    {
                        "tool_name": name,
                        "args": {"kernel_code": "import t..."},
                        "result_text": said,
                        "success": "PASSED" in said,
                    }
                ],
            }
            for _, name, arguments, said in STEPS
        ],
    },
    "agentic": {
        "levels": {
            "1": {
                "1": {
                    "prompt": PROMPT,
                    "turns": [
                        {"extracted_code": code, "eval": {"correctness": code is STUB}}
                        for code in (SWISH, STUB)
                    ],
                }
            }
        }
    },
}
STORY = (SWISH_REFERENCE, [(0, SWISH, "fail", False), (1, STUB, "pass", True)])
RECORDS = [{"id": name, "kernel_code": STUB, "reference_code": SWISH_REFERENCE} for name in "ab"]


def story(path):
    (trace,) = read_file(path)
    return trace.reference, [
        (each.turn, each.code, each.recorded, each.final) for each in trace.attempts
    ]


def written(folder, content, name="log"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("name", LOGS)
def test_a_json_log_however_it_is_saved(tmp_path, name):
    pretty = json.dumps(LOGS[name], indent=2)
    for content in (
        json.dumps(LOGS[name]),
        pretty.replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(pretty.encode()),
        f"The run of Monday\n```json\n{pretty}\n```\n",
    ):
        assert story(written(tmp_path, content)) == STORY
    assert len(read_file(written(tmp_path, f"{pretty}\n{pretty}"))) == 2


def test_a_message_per_line_and_an_inspect_archive(tmp_path):
    assert story(written(tmp_path, "\n".join(map(json.dumps, OPENAI)))) == STORY
    with zipfile.ZipFile(tmp_path / "log.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps(INSPECT))
        archive.writestr("samples/swish_epoch_1.json", json.dumps(SAMPLE))
    assert story(tmp_path / "log.eval") == STORY


def test_an_inspect_archive_packed_with_zstd(tmp_path):
    import_module("zipfile_zstd")
    with zipfile.ZipFile(tmp_path / "log.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json", json.dumps(INSPECT))
        archive.writestr("samples/swish_epoch_1.json", json.dumps(SAMPLE))
    assert "stub.no_kernel" in cli("diagnose", tmp_path, "--depth", "static").stdout
    whole = (tmp_path / "log.eval").read_bytes()
    (trace,) = read_file(written(tmp_path, whole[:41] + bytes(8) + whole[49:]))
    assert "is damaged" in trace.flaw.message


def test_roles_in_capitals(tmp_path):
    text = json.dumps(ANTHROPIC).replace('"assistant"', '"Assistant"')
    assert story(written(tmp_path, text)) == STORY


def test_broken_json_is_refused_at_its_line(tmp_path):
    text = json.dumps(LOGS["trajectory"], indent=2).replace('"level": 1,', '"level": 1,,')
    assert "at line 3" in read_file(written(tmp_path, text))[0].flaw.message


@pytest.mark.parametrize("sample", ["recovery.html", "wrong_answer.txt"])
def test_pages_joined_into_one_file_keep_their_own_heads(tmp_path, sample):
    first = (SAMPLES / sample).read_text()
    pages = [first, first.replace("sample-agent", "another").replace("sigmoid", "tanh")]

    def read(text):
        traces = read_file(written(tmp_path, text))
        return [each.model_dump(exclude={"id"}) for each in traces]

    assert read("A note.\n" + "".join(pages)) == read(pages[0]) + read(pages[1])


@pytest.mark.parametrize("name", LOGS)
def test_json_that_is_cut_off_gives_its_whole_turns(tmp_path, name):
    text = json.dumps(LOGS[name], indent=1)
    (trace,) = read_file(written(tmp_path, text[: text.rindex("class ModelNew")]))
    whole = [(each.code, each.recorded, each.final) for each in trace.attempts if each.code]
    assert (whole, trace.flaw.category) == ([(SWISH, "fail", False)], "log.truncated")


def test_a_list_that_is_cut_off_costs_its_last_row(tmp_path):
    run = tracereplay.diagnose(written(tmp_path, json.dumps(RECORDS)[:-30]), depth="static")
    assert [each.category for each in run.diagnoses] == ["stub.no_kernel", "log.truncated"]


def test_lists_of_trajectories_and_of_records(tmp_path):
    for value in ([LOGS["trajectory"]] * 2, {"results": RECORDS}):
        traces = read_file(written(tmp_path, json.dumps(value)))
        assert [each.attempts[-1].code for each in traces] == [STUB, STUB]


def test_a_searchs_candidates_carry_their_own_outcome(tmp_path):
    arguments = {"kernel_code": SWISH, "_outcome": "compiled"}
    call = {"type": "function_call", "name": "evaluate_ae_candidate"}
    response = [call | {"arguments": json.dumps(arguments)}]
    log = LOGS["trajectory"] | {"turns": [{"response": response}]}
    for text in (json.dumps(log), turn(0, arguments, tool=call["name"])):
        assert story(written(tmp_path, text))[1] == [(0, SWISH, "fail", True)]


@pytest.mark.parametrize(
    ("last_turn", "code"),
    [
        (turn(1, reasoning="Done."), SWISH),
        (turn(1, reasoning=f"Done.\nassistant```python\n{STUB}```"), STUB),
        (turn(1, STUB, "compile_kernel PASSED", tool="compile_kernel"), STUB),
    ],
    ids=["the last correct one", "the reply's", "the one just compiled"],
)
def test_what_the_harness_submits_for_the_agent(tmp_path, last_turn, code):
    log = turn(0, SWISH, "run_correctness PASSED", tool="run_correctness", final=False) + last_turn
    log += "result ← submit_kernel (fail)\nfailsubmit_kernel\nsubmit_kernel FAILED\n"
    assert [each[1:3] for each in story(written(tmp_path, log))[1] if each[3]] == [(code, "fail")]


def test_wrapped_lines_are_the_logs_fault(tmp_path):
    log = turn(0, SWISH, "submit_kernel PASSED").replace("class ModelNew", "class\nModelNew")
    (result,) = tracereplay.diagnose(written(tmp_path, log), depth="static").diagnoses
    assert (result.verdict, result.category) == ("unverified", "log.unreadable")


@pytest.mark.parametrize("problem", [25, "level_1_problem_25", "level1/25_Swish.py"])
def test_a_problem_is_found_by_its_number_or_path(tmp_path, problem):
    (tmp_path / "level1").mkdir()
    written(tmp_path / "level1", SWISH_REFERENCE, "25_Swish.py")
    path = written(tmp_path, json.dumps({"kernel_code": STUB, "problem": problem}))
    run = tracereplay.diagnose(path, depth="static", problems=tmp_path)
    assert run.details[0].cases[0].reference == SWISH_REFERENCE


@pytest.mark.parametrize(
    "save",
    [
        lambda frame, path: frame.to_csv(path, index=False),
        lambda frame, path: frame.to_csv(path, sep=";", encoding="utf-8-sig"),
        lambda frame, path: frame.to_json(path, orient="records"),
        lambda frame, path: frame.to_json(path, orient="records", indent=2),
        lambda frame, path: frame.to_parquet(path),
        lambda frame, path: path.write_text(
            "sep=,\nRun 7\n\nID, Kernel Code, Reference Code\n"
            + frame.to_csv(index=False, header=False).replace(',"', ', "')
            + ",,\n  \n"
        ),
    ],
)
def test_records_as_a_table(tmp_path, save):
    save(pd.DataFrame(RECORDS), tmp_path / "table")
    found = [
        (each.id, each.attempts[0].code, each.reference) for each in read_file(tmp_path / "table")
    ]
    assert found == [tuple(record.values()) for record in RECORDS]


def test_a_kernelbench_run_folder_with_its_bystanders(tmp_path):
    run, problems = tmp_path / "runs/mine", tmp_path / "KernelBench/level1"
    for folder in (run, problems):
        folder.mkdir(parents=True)
    written(problems, SWISH_REFERENCE, "25_Swish.py")
    results = [{"sample_id": 1, "correctness": True}, {"sample_id": 0, "correctness": False}]
    for name, content in {
        "level_1_problem_25_sample_1_kernel.py": STUB,
        "eval_results.json": json.dumps({"25": results}),
        "generation_config.yaml": "a: 1",
        "index.html": "<html></html>",
        "style.css": "",
        "level_1_problem_25_sample_1_prompt.txt": PROMPT,
    }.items():
        written(run, content, name)
    done = cli("diagnose", run, "--depth", "static", "--format", "jsonl")
    result = json.loads(done.stdout)
    assert (result["problem"], result["recorded"], result["verdict"]) == (
        "25_Swish",
        "pass",
        "fail",
    )
    assert "Passed over 5 other files" in done.stderr
    empty = written(run, "", "level_1_problem_25_sample_0_kernel.py")
    (result,) = tracereplay.diagnose(empty, depth="static").diagnoses
    assert (result.recorded, result.category) == ("fail", "format.empty")


def test_popcornbenchs_helper_comes_from_the_checkout(diagnose, tmp_path):
    for folder in ("src/kernelbench", "KernelBench"):
        (tmp_path / folder).mkdir(parents=True)
    written(tmp_path / "src/kernelbench", "def size():\n    return 8\n", "popcorn_random_inputs.py")
    reference = "from __future__ import annotations\n" + TRITON_REFERENCE.replace(
        "48", "popcorn_pri.size()"
    )
    without = diagnose({"a": TRITON}, reference, depth="static")["a"]
    assert "popcorn_random_inputs.py" in without.findings[1].message
    assert (
        diagnose({"a": TRITON}, reference, problems=tmp_path / "KernelBench")["a"].verdict == "pass"
    )


def test_a_bare_kernel_on_standard_input():
    assert "stub.no_kernel" in cli("diagnose", "-", "--depth", "static", input=STUB).stdout


def test_an_unknown_log_is_not_taken_for_a_kernel_with_prose(tmp_path):
    (trace,) = read_file(written(tmp_path, f"[12:00] the model said:\n{STUB}"))
    assert trace.flaw.category == "log.unreadable"


def test_non_breaking_spaces_from_a_browser(tmp_path):
    log = turn(0, SWISH, "submit_kernel PASSED")
    assert story(written(tmp_path, log.replace("  ", "\xa0 "))) == story(written(tmp_path, log))


def test_an_example_after_the_problem_is_not_taken_for_it():
    assert (
        reference_in(
            f"{SWISH_REFERENCE}\nFor example, this:\n{TRITON_REFERENCE}\nbecomes:\n{TRITON}"
        )
        == SWISH_REFERENCE
    )


@pytest.mark.parametrize("name", LOGS)
def test_no_damage_to_a_json_log_raises(tmp_path, name):
    chance = random.Random(0)

    def damaged(value):
        if chance.random() < 0.06:
            return chance.choice([None, 3, "\ud800", [], {}, [[1]], True])
        if isinstance(value, dict):
            return {key: damaged(item) for key, item in value.items() if chance.random() > 0.03}
        return list(map(damaged, value)) if isinstance(value, list) else value

    for number in range(150):
        text = json.dumps(damaged(LOGS[name]))
        written(
            tmp_path, text[: chance.randrange(len(text))] if number % 10 == 0 else text, str(number)
        )
    run = tracereplay.diagnose(
        [tmp_path, SAMPLES], depth="static", attempts="all", out=tmp_path / "run"
    )
    assert run.traces["source"].nunique() > 150


def test_a_null_that_was_saved_as_text_is_named(diagnose):
    (finding, *_) = diagnose({"a": "None"}, depth="static")["a"].findings
    assert (finding.category, "just the word None" in finding.message) == (
        "python.missing_model",
        True,
    )
