"""Where the code, the reference and the verdict are in a conversation."""

import json
import textwrap

import pytest

import tracereplay
from tests.support import SWISH, SWISH_REFERENCE, TRITON, TRITON_REFERENCE
from tests.test_formats import ANTHROPIC, ASKED, OPENAI, STORY, STUB, story, written
from tracereplay.ingest.files import read_file
from tracereplay.ingest.reply import code_in

KERNEL, MODEL = SWISH.split("class ModelNew")
QUOTING = f'"""Use it so:\n```\nmodel(x)\n```\n"""\n{SWISH}'


def reply(content, **more):
    return {"role": "assistant", "content": content} | more


def lines(values):
    return "".join(json.dumps(each) + "\n" for each in values)


def finals(folder, text, **options):
    run = tracereplay.diagnose(written(folder, text), depth="static", **options)
    return run.diagnoses


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (f"Try:\n```sh\nls\n```\n```python\n{SWISH}```\nDone.", SWISH),
        (f"```python\n{SWISH}```".replace("\n", "\r\n"), SWISH),
        ("1. This:\n" + textwrap.indent(f"```python\n{SWISH}```", "   "), SWISH),
        (f"<think>```python\n{STUB}</think>```python\n{SWISH}```", SWISH),
        (f"Here: ```python\n{SWISH}```", SWISH),
        (f"~~~py\n{SWISH}~~~", SWISH),
        (f"```python\n{SWISH.rstrip()}```", SWISH.rstrip()),
        (f"```python\n{QUOTING}```", QUOTING),
        (f"````\n{QUOTING}````", QUOTING),
        (
            f"```\n{KERNEL}```\nAnd:\n```\nclass ModelNew{MODEL}```",
            f"{KERNEL}\nclass ModelNew{MODEL}",
        ),
        (f"You have:\n```\n{TRITON_REFERENCE}```\nBetter:\n```\n{SWISH}```", SWISH),
    ],
    ids=range(11),
)
def test_fences_in_a_reply_are_its_envelope(message, code):
    assert code_in(message) == code


def test_a_worked_example_in_earlier_turns_is_no_part_of_the_trace(tmp_path):
    example = [{"role": "user", "content": TRITON_REFERENCE}, reply(f"```\n{TRITON}```")]
    assert story(written(tmp_path, json.dumps(example + OPENAI))) == STORY


def test_a_problem_that_is_posed_again_is_the_same_trace_and_another_is_not(tmp_path):
    assert story(written(tmp_path, json.dumps([*OPENAI[:3], ASKED, *OPENAI[3:]]))) == STORY
    second = [{"role": "user", "content": TRITON_REFERENCE}, *OPENAI[1:]]
    traces = read_file(written(tmp_path, json.dumps(OPENAI + second)))
    assert [each.reference for each in traces] == [SWISH_REFERENCE, TRITON_REFERENCE]


@pytest.mark.parametrize(
    ("said", "recorded"),
    [
        ("Compilation PASSED\ncorrectness: false", "fail"),
        ("Compilation PASSED", None),
        ("3 PASSED, 2 FAILED", "fail"),
        ("5 PASSED, 0 FAILED", "pass"),
    ],
)
def test_one_failure_in_a_result_makes_it_a_failure(tmp_path, said, recorded):
    log = [*OPENAI[:-1], OPENAI[-1] | {"content": said}]
    assert finals(tmp_path, json.dumps(log))[0].recorded == recorded


OLDER = [
    {"role": "function", "content": each["content"]}
    if each["role"] == "tool"
    else reply(None, function_call=each["tool_calls"][0]["function"])
    for each in OPENAI[1:]
]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([ASKED, *OLDER]),
        json.dumps({"messages": json.dumps(OPENAI)}),
        json.dumps({"custom_id": "a", "request": {"body": {"messages": OPENAI}}}),
        lines([{"type": "summary"}, *({"type": m["role"], "message": m} for m in ANTHROPIC)]),
    ],
    ids=["function_call", "a table's cell", "a request log", "a session file"],
)
def test_a_transcript_in_another_wrapper(tmp_path, text):
    assert story(written(tmp_path, text)) == STORY


@pytest.mark.parametrize(
    "text",
    [
        lines(reply(code, type="message", stop_reason="end_turn") for code in (SWISH, STUB)),
        json.dumps({"choices": [{"message": reply(code)} for code in (SWISH, STUB)]}),
        lines({"response": {"body": {"choices": [{"message": reply(c)}]}}} for c in (SWISH, STUB)),
    ],
    ids=["responses", "choices", "a batch"],
)
def test_separate_answers_are_separate_traces(tmp_path, text):
    traces = read_file(written(tmp_path, text))
    assert [each.attempts[0].code for each in traces] == [SWISH, STUB]


def test_a_row_keeps_what_it_says_beside_its_messages(tmp_path):
    row = {"messages": [reply(STUB)], "reference_code": SWISH_REFERENCE, "recorded": True}
    row |= {"id": "own", "result": {"id": "other", "error": "it does not compile"}}
    (trace,) = read_file(written(tmp_path, json.dumps(row)))
    assert (trace.id, trace.flaw) == ("own", None)
    assert story(written(tmp_path, json.dumps(row))) == (SWISH_REFERENCE, [(0, STUB, "pass", True)])


def test_a_cut_last_line_does_not_make_an_earlier_attempt_final(tmp_path):
    first, last = finals(tmp_path, lines(OPENAI[:4])[:-40], attempts="all")
    assert (first.final, last.final, last.category) == (False, True, "log.truncated")


def test_another_tool_is_named_by_a_flag(tmp_path):
    text = json.dumps(ANTHROPIC[:1] + ANTHROPIC[3:])
    text = text.replace("kernel_code", "source").replace("submit_kernel", "send")
    for tool in ("send:source", ":source"):
        assert finals(tmp_path, text, tool=tool)[0].category == "stub.no_kernel"
    (unread,) = finals(tmp_path, text)
    assert (unread.owner, "--tool send:source" in unread.findings[0].message) == ("log", True)


@pytest.mark.parametrize(
    ("log", "category"),
    [
        ({"object": "response", "output": [], "error": {"message": "x"}}, "harness.provider_error"),
        (
            {"version": 2, "eval": {}, "samples": [{"messages": [], "error": {"message": "x"}}]},
            "harness.error",
        ),
        ({"problem_id": 1, "outcome": "skipped", "turns": []}, "harness.error"),
        ({"problem_id": 1, "outcome": "timeout", "turns": []}, "harness.timeout"),
        ({"levels": {"1": {"1": {"error": "RateLimitError"}}}}, "harness.provider_error"),
    ],
)
def test_a_run_that_never_started_is_not_the_agents(tmp_path, log, category):
    (result,) = finals(tmp_path, json.dumps(log))
    assert (result.verdict, result.category) == ("unverified", category)


def test_a_failed_request_in_a_batch_costs_only_itself(tmp_path):
    results = [{"message": reply(STUB, stop_reason="end_turn")}, {"error": {"type": "overloaded"}}]
    found = finals(tmp_path, lines({"result": each} for each in results))
    assert [each.category for each in found] == ["stub.no_kernel", "harness.provider_error"]
