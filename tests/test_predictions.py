import json
import tracemalloc
from pathlib import Path

import pytest

import ravengen
from benchmarks.answer_files import read_predictions
from benchmarks.data import Data

PUZZLES = ravengen.sample("iraven", seed=5, num_samples=10)
TEST = PUZZLES[PUZZLES.split == 2]
ANSWERS = list(zip(TEST.ids, TEST.target.tolist(), strict=True))


def lines(template, header="", end="\n"):
    return header + "".join(
        template.format(id=i, n=n, letter="ABCDEFGH"[n], small="abcdefgh"[n]) + end
        for i, n in ANSWERS
    )


@pytest.fixture
def score(bench, stored):
    def run(content, *flags, code=0):
        Path("answers.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        outcome = bench("score answers.csv --json --data", stored["bare"], *flags, code=code)
        return outcome.stderr if code else json.loads(outcome.stdout)["results"][0]

    return run


@pytest.mark.parametrize(
    "content",
    [
        lines("{id},{n}", "id,answer\n"),
        lines("{id},{letter}"),
        lines('"{id}";"{n},0"', '\ufeffsep=;\r\n"ID";"Answer "\r\n', "\r\n") + ";\r\n",
        lines("{small} \t{id}\tnote", "My results\n\nprediction\tid\tnotes\n", "\r"),
        lines("1,{id},{n}.0,Zoë", ",id,answer,who\n").encode("cp1252"),
        lines('{{"id": "{id}", "answer": {n}}}'),
        lines('{{"answer": "{letter}", "id": "{id}", "cost": 3}}', "\ufeff\n", "\r\n"),
    ],
)
def test_files_as_people_save_them_score_alike(score, content):
    result = score(content)
    assert (result["accuracy"], result["variant"]) == (1, "iraven")
    assert not any(result["ids"].values())


def test_missing_repeated_and_unknown_ids_are_reported(score, bench):
    rows = [f"{i},{n}" for i, n in ANSWERS[2:]]
    (empty, _), (agreed, same), (contradicted, other) = ANSWERS[1:4]
    rows += [
        f"{empty},",
        f"{agreed},{same}",
        f"{contradicted},{(other + 1) % 8}",
        "nothing-1,A",
        "center_single-0,A",
    ]
    result = score("id,answer\n" + "\n".join(rows))
    assert result["accuracy"] == 11 / 14
    assert result["ids"] == {
        "missing": [ANSWERS[0][0], empty],
        "repeated": [agreed, contradicted],
        "unknown": ["nothing-1"],
        "in_other_splits": ["center_single-0"],
    }
    assert "| answers |" in bench("report").stdout


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "no header"),
        (lines("{id},{n}", "id,answer\n").encode("utf-16"), "UTF-8"),
        ("id,answer\ncenter_single-8,8\n", "line 2"),
        ("id,answer\n8,A\n", "look like center_single-8"),
        ('{"id": "center_single-8", "answer": 1}\n{"id":', "line 2"),
        (lines("{id},A,{n}", "id,answer,prediction\n"), "--column"),
        (lines('{{"id": "{id}", "pred": {n}}}'), "--column"),
        (lines("{id},{n},fine", 'id,answer,note\ncenter_single-8,1,"hmm\n'), "line 2 has a stray"),
        (lines("{id},{n},fair,5", "id,answer,variant,seed\n"), "about fair, seed 5"),
        (lines("{id},{n},{letter},iraven,A", "id,target,answer,variant,reply\n"), "exported key"),
    ],
)
def test_unclear_files_are_refused(score, content, reason):
    assert reason in score(content, code=2)


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("id,answer,reply\n", "a-{0},B,{1}\n"),
        ("", '{{"id": "a-{0}", "answer": 1, "reply": "{1}"}}\n'),
    ],
)
def test_long_replies_are_not_held_in_memory(header, line):
    path = Path("answers.txt")
    path.write_text(header + "".join(line.format(i, "x" * 10_000) for i in range(2000)))
    tracemalloc.start()
    answers = read_predictions(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert answers == {f"a-{i}": [1] for i in range(2000)}
    assert peak < path.stat().st_size / 4


def test_scoring_and_training_name_a_dataset_by_one_fingerprint(stored):
    for path in map(str, (stored["bare"], stored["h5"], stored["npz"])):
        assert Data.load(path, with_keys=False).fingerprint == Data.load(path).fingerprint


def test_a_column_can_be_named(score):
    assert score(lines("{id},A,{n}", "id,answer,mine\n"), "--column", "Mine")["accuracy"] == 1


@pytest.mark.parametrize("form", ["text", "picture"])
def test_inspect_runs_the_task_and_scores_the_last_answer(stored, form):
    inspect_ai = pytest.importorskip("inspect_ai")
    from inspect_ai.model import ModelOutput, ModelUsage, get_model  # noqa: PLC0415

    shown = []

    def reply(messages, *_):
        shown.append(messages[-1].content)
        output = ModelOutput.from_content("mockllm", "Perhaps ANSWER: H. No.\n**Answer:** c")
        output.usage = ModelUsage()
        return output

    model = get_model("mockllm/model", custom_outputs=reply)
    (log,) = inspect_ai.eval(
        f"ravengen/raven_{form}",
        model,
        task_args={"data": str(stored["h5"])},
        display="none",
        log_dir="logs",
    )
    assert log.status == "success"
    assert log.results.scores[0].metrics["accuracy"].value == pytest.approx(
        (TEST.target == 2).mean()
    )
    assert sorted(sample.id for sample in log.samples) == sorted(TEST.ids)
    assert "Row 3" in shown[0] if form == "text" else shown[0][0].image.startswith("data:image/png")


def test_a_result_that_lists_very_many_ids_is_reported(score, bench):
    score(lines("{id},{n}", "id,answer\n"))
    (path,) = Path("runs").glob("*/result.json")
    result = json.loads(path.read_text())
    result["ids"]["in_other_splits"] = [f"distribute_four-{n}" for n in range(800_000)]
    path.write_text(json.dumps(result))
    assert path.stat().st_size > 16 * 2**20
    assert "answers" in bench("report").stdout
