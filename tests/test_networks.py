"""A bare network through the training loop, other families, suites, and a paper's tables."""

import csv
import json
import pickle
import re
import shlex
import shutil
from dataclasses import replace
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
import torch

import ravengen
from baselines.checkpoints import read_stage
from baselines.end_to_end.inputs import as_tensor
from baselines.end_to_end.objective import Objective
from baselines.interface import Split
from baselines.user.inputs import NamedFiles
from benchmarks import data as data_module
from benchmarks.data import Data, Shortcuts
from benchmarks.evaluate import ask
from benchmarks.experiments.suite import built_in_suites, read_suite
from benchmarks.report.export import as_latex, latex_text, spreadsheet_text
from benchmarks.report.paired import Paired, paired_test
from benchmarks.results import read_results
from ravengen.reporting.intervals import Estimate

NET = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, hidden: int = 2, image_size: int = 32):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Flatten(), nn.Dropout(), nn.Linear(16 * image_size**2, hidden), nn.Linear(hidden, 8)
        )
    def forward(self, x):
        return {output}
    {more}

def build(**kwargs):
    return Net(**kwargs)
"""
RUN = "run net.py:Net --data d.h5 --set epochs=1"


def net(output="self.layers(x)", more=""):
    Path("net.py").write_text(NET.format(output=output, more=more))


def results(outcome):
    return json.loads(outcome.stdout)["results"]


def weights(folder):
    (path,) = Path(folder).glob("**/network-*.safetensors")
    return read_stage(path).arrays["layers.3.weight"]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    for name, seed in (("d", 0), ("e", 1)):
        options = {"configs": ["Center", "L-R"], "num_samples": 10, "size": 32, "seed": seed}
        ravengen.generate("iraven", folder / f"{name}.h5", workers=1, **options)
    ravengen.generate(
        "iravenx", folder / "x.h5", num_samples=50, columns=4, smoothing=0.7, workers=1
    )
    return folder


@pytest.fixture(autouse=True)
def _data(small, monkeypatch):
    shutil.copytree(small, ".", dirs_exist_ok=True)
    net()
    # The audit is slow, and tested elsewhere.
    monkeypatch.setattr(Data, "shortcuts", lambda *_: Shortcuts(0.25, {}, 0.5))


def test_a_bare_network_is_trained_named_and_counted(bench):
    line = f"{RUN} --set hidden=3 --set optimiser=sgd --name Ours --config L-R --json"
    (result,) = results(bench(line))
    assert (result["model"], result["supervision"]) == ("Ours", "answers only")
    assert result["parameters"] == 16 * 32**2 * 3 + 3 + 3 * 8 + 8
    assert list(result["per_configuration"]) == ["left_center_single_right_center_single"]
    assert (result["trained_on"]["count"], result["scored_on"]["part"]) == (6, "L-R")
    (again,) = results(bench(*shlex.split(result["command"])[1:], "--json", "--out", "again"))
    assert (again["predictions"], again["settings"]) == (result["predictions"], result["settings"])


def test_networks_that_differ_in_an_argument_never_share_weights(bench):
    for hidden in (2, 3):
        bench(
            f"run net.py:build --data d.h5 --set epochs=1 --set image_size=32 --set hidden={hidden}"
        )
    bench("run net.py:build --data d.h5 --set epochs=1 --set image_size=32 --set hidden=3 --name B")
    assert sorted(weights(folder).shape[1] for folder in Path("runs").glob("[nB]*")) == [2, 3, 3]


def test_a_network_with_dropout_resumes_to_the_same_weights(run_straight_and_resumed):
    run_straight_and_resumed("run net.py:Net --data d.h5 --set epochs=3")
    assert np.array_equal(weights("resumed"), weights("straight"))


def test_an_expanded_buffer_is_saved_and_other_state_is_refused(bench):
    more = """def to(self, device):
        self.register_buffer("offset", torch.arange(8.0).expand(2, 8))
        return super().to(device)"""
    net("self.layers(x) + self.offset[1]", more)
    assert results(bench(RUN, "--json"))[0]["parameters"]
    net(more="def get_extra_state(self): return {}")
    assert "_extra_state is not one" in bench(RUN, code=2).stderr


def test_a_loss_method_gets_the_labels_that_it_names(bench):
    more = """def loss(self, output, target, meta_target):
        assert (target.dtype, meta_target.shape) == (torch.long, (len(target), 9))
        return nn.functional.cross_entropy(output[0], target)"""
    net("self.layers(x), None", more)
    assert results(bench(RUN, "--json"))[0]["supervision"] == "answers; meta_target"


@pytest.mark.parametrize("variant", ["iraven", "iraven-mesh"])
def test_meta_target_is_the_published_one(variant):
    ravengen.generate(variant, "f", format="npz", num_samples=1, configs="Center")
    published = np.load("f/center_single/RAVEN_0_train.npz")["meta_target"]
    assert np.array_equal(Split(ravengen.open_dataset("f")[:1], None).meta_target[0], published)


@pytest.mark.parametrize("output", ["{'logits': y}", "y.log_softmax(1)", "y.softmax(1)"])
def test_scores_in_any_usual_form_give_the_same_loss(output):
    logits, target = 5 * torch.eye(8)[:3] - 1, torch.arange(3)
    network = torch.nn.Module()
    network.forward = lambda y: eval(output)
    loss = Objective(network)(logits, {"target": target})
    assert float(loss) == pytest.approx(-np.log(np.exp(5) / (np.exp(5) + 7)), rel=1e-4)


@pytest.mark.parametrize("args", ["args", "args: Namespace", "args=Namespace(hidden=1, lr=0.1)"])
def test_a_constructor_may_take_a_namespace(bench, args):
    Path("net.py").write_text(
        Path("net.py").read_text()
        + f"""
from argparse import Namespace
class Published(Net):
    def __init__(self, {args}):
        super().__init__(args.hidden)
        self.optimizer = torch.optim.Adam(self.parameters())
"""
    )
    line = "run net.py:Published --data d.h5 --json"
    if "=" not in args:
        assert "'args'; give it with --set" in bench(line, code=2).stderr
    outcome = bench(line, "--set=image_size=32", "--set=epochs=1", "--set", 'args={"hidden": 3}')
    assert "own optimiser is not used" in outcome.stderr
    (trained,), (again,) = results(outcome), results(bench(line, "--checkpoint", "runs"))
    assert (weights("runs").shape[1], trained["settings"]["args"]["hidden"]) == (3, 3)
    assert again["predictions"] == trained["predictions"]


def test_each_scaling_maps_black_and_white():
    pixels = np.array([0, 255], np.uint8).reshape(1, 1, 1, 2)
    ends = {"unit": [0, 1], "ink": [1, 0], "signed": [-1, 1], "raw": [0, 255]}
    assert {name: as_tensor(pixels, name, "cpu").flatten().tolist() for name in ends} == ends


@pytest.mark.parametrize(
    ("output", "more", "reason"),
    [
        ("self.layers(x)[:, :7]", "", r"returned \(3, 7\)"),
        ("self.layers(x) * torch.nan", "", "NaN before any training"),
        ("self.layers(x) + (0 if self.training else torch.inf)", "", "infinite scores"),
        ("{'answer': self.layers(x)}", "", "as 'logits' or 'scores'"),
        ("self.layers(x)", "def loss(self, out): out.bfloat16().detach().numpy()", "precision="),
        ("self.layers(x[:, :8])", "", r"net.py, line \d+.*shape \(3, 16, 32, 32\)"),
        ("self.layers(x).detach()", "", "no trainable parameter"),
        ("self.layers(x)", "def loss(self, out): return (0 * out).sqrt().sum()", "gradient"),
        ("self.layers(x)", "def loss(self, out): return out", "one number"),
        ("self.layers(x)", "def loss(self, out, y): return out", "asks for 'y'"),
    ],
)
def test_a_faulty_network_is_refused_before_training(bench, output, more, reason):
    net(output, more)
    said = bench(RUN, code=2).stderr
    assert re.search(reason, said)
    assert "epoch 1" not in said


def test_a_checkpoint_scores_every_seed_and_init_starts_from_one(bench):
    trained = results(bench(f"{RUN} --seeds 2 --name A --json"))
    first, second = sorted(Path("runs").glob("A-*"))
    line = "run net.py:Net --data d.h5 --json --checkpoint"
    for where, seeds in ((["runs"], [0, 1]), ([second], [1, 0]), ([first, "--seed", 1], [1])):
        found = [
            (r["model"], r["model_seed"], r["predictions"]) for r in results(bench(line, *where))
        ]
        assert found == [("A", seed, trained[seed]["predictions"]) for seed in seeds]
    line = f"run net.py:Net --init {second} --set learning_rate=1e-9 --out tuned --json --data e.h5"
    assert results(bench(line))[0]["init"].startswith("d.h5")
    assert np.allclose(weights("tuned"), weights(second), atol=1e-6)
    for leaky in (f"{line} --test-data d.h5", "run net.py:Net --checkpoint tuned --test-data d.h5"):
        assert "overlap" in bench(leaky, code=2).stderr


def test_training_survives_a_scoring_error(bench):
    net("self.layers(x) if len(x) != 4 or not hasattr(torch, 'broken') else 1 / 0")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "broken", True, raising=False)
        patch.setattr("baselines.end_to_end.training._VAL_PUZZLES", 2)
        said = bench(RUN, code=2).stderr
    assert "ZeroDivisionError" in said
    assert results(bench(*shlex.split(re.search("later: benchmarks (.*)", said)[1]), "--json"))
    Path("m.py").write_text(
        "class M:\n def fit(self, train, val): self.n = len(train)\n def predict(self, x): pass"
    )
    bench("run m:M --data d.h5", code=2)
    assert pickle.loads(next(Path("runs").glob("m-M-*/model.pickle")).read_bytes()).n == 12


def test_a_model_gets_values_where_there_are_no_pictures(bench):
    Path("m.py").write_text(
        "class M:\n def fit(self, train, val): assert train.images([0]).shape == (1, 19, 3)\n"
        " def predict(self, values): return values[:, -8:, 0] + values[:, -8:, 1] * 2000\n"
    )
    (result,) = results(bench("run m:M --data x.h5 --json"))
    # It saw exact values, so its result must not speak of smoothing.
    assert (result["scored_on"]["options"], result["oracle"]) == ({"columns": 4}, False)
    dataset = ravengen.open_dataset("x.h5")
    test = dataset[dataset.rows("test")]
    assert [letter.isupper() for letter in result["predictions"]] == [
        "ABCDEFGH"[target] == letter.upper()
        for target, letter in zip(test.target, result["predictions"], strict=True)
    ]
    assert "Distribute_Three" in result["per_rule"]["color"]
    (result,) = results(bench("run solver --data sealed-symbolic --quick --json"))
    assert result["accuracy"] == result["twin_families"]["accuracy"] == 1
    assert "x.h5 (columns=4)" in bench("report").stdout


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("run resnet --data d.h5 --data x.h5", "needs pictures"),
        ("run net.py:Net --data x.h5", "takes only raven, mesh puzzles"),
        ("run random --data d.h5 --test-data x.h5", "only numbers"),
        ("run random --data d.h5 --config U-D", "no U-D puzzles"),
        ("run random --suite nothing", "unknown suite"),
        ("run random --suite extrapolation --data iravenx", "not for iravenx"),
        ("ablate transfer --variant iravenx", "none of these ablations applies"),
        ("run random --suite standard --data fair", "names its own data"),
        ("run random --num-samples 10", "goes with --suite"),
    ],
)
def test_what_does_not_fit_is_refused_before_any_work(bench, line, reason):
    net(more='families = ("raven", "mesh")')
    assert reason in bench(line, code=2).stderr
    assert not Path("runs").exists()


def test_a_large_files_hashes_are_kept_until_it_changes(monkeypatch):
    monkeypatch.setattr(data_module, "CACHED_FROM", 1)
    first = Data.load("d.h5", cache=Path("runs"))
    with monkeypatch.context() as patch:
        patch.delattr(data_module, "_read_all")
        again = Data.load("d.h5", cache=Path("runs"))
    assert (again.fingerprint, again.keys.tolist()) == (first.fingerprint, first.keys.tolist())
    Path(shutil.copy("e.h5", "new.h5")).replace("d.h5")
    assert Data.load("d.h5", cache=Path("runs")).fingerprint == Data.load("e.h5").fingerprint


@pytest.mark.parametrize("value", ["enc", ["enc/c"], {"a": ["~/enc/c"]}, "enc/*", "$HOME/enc", "."])
def test_a_setting_stands_for_the_files_that_it_names(value, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    hashes = []
    for folder, text in (("enc", "1"), ("runs", "1"), ("enc", "2")):
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "c").write_text(text)
        hashes.append(NamedFiles({"x": value}, Path("runs")).hashes["x"])
    assert hashes[0] == hashes[1] != hashes[2]


@pytest.mark.parametrize(
    "load",
    [
        "sys.path.insert(0, '../lib'); import core; return core.G",
        "sys.path.append('../lib'); return pydoc.locate('core.G')",
        "return getattr(runpy, 'run_' + 'path')('../lib/core.py')['G']",
    ],
)
def test_a_sweep_notices_code_that_is_found_only_by_running(bench, monkeypatch, load):
    for folder in ("lib", "exp"):
        Path(folder).mkdir()
    monkeypatch.chdir("exp")
    Path("m.py").write_text(
        f"import pydoc, runpy, sys\ndef guess():\n {load}\nclass M:\n def __init__(self, k): pass\n"
        " def fit(self, train, val): open('fits', 'a', 1).write('x\\n')\n"
        " def predict(self, x): return [guess()] * len(x)"
    )
    Path("g.toml").write_text('model = "m:M"\ndata = "../d.h5"\n[grid]\nk = [0]')
    for guess in (0, 1, 1, 0):
        Path("../lib/core.py").write_text(f"G = {guess}")
        result = results(bench("sweep g.toml --workers 1 --json"))[-1]
        assert result["predictions"].upper() == "AB"[guess] * 4
    assert Path("fits").read_text().count("x") == 4


@pytest.mark.parametrize(
    ("parameters", "got"), [("seed=0, device=''", "3 cpu"), ("seed=0", "3"), ("", "")]
)
def test_a_factory_with_kwargs_gets_what_it_can_take(bench, parameters, got):
    Path("m.py").write_text(
        f"class M:\n def __init__(self, {parameters}): print(*[*locals().values()][1:])\n"
        " def fit(self, train, val): pass\n def predict(self, x): return [0] * len(x)\n"
        "def build(**kwargs): return M(**kwargs)"
    )
    assert bench("run m:build --data d.h5 --seed 3 --device cpu").stderr.split("\n")[0] == got


@pytest.mark.parametrize("name", built_in_suites())
def test_every_condition_of_a_built_in_suite_describes_a_dataset(name):
    suite = read_suite(built_in_suites()[name])
    entries = [
        {"variant": c.data} if isinstance(c.data, str) else {"variant": suite.variant, **c.data}
        for c in suite.conditions
    ]
    counts = {"standard": 5, "a-i-raven": 10, "rule-pairs": 18, "extrapolation": 3}
    assert len({ravengen.Recipe.of(**entry) for entry in entries}) == counts.get(name, 2)


def test_a_suite_fine_tunes_resumes_and_makes_a_table(bench):
    Path("own.toml").write_text(
        'conditions = [{name = "first", data = "d.h5"},\n'
        '  {name = "then", data = "e.h5", init = "first", train_share = 0.5}]'
    )
    line = "run net.py:Net --suite own.toml --set epochs=1 --seeds 2 --json"
    found, again = results(bench(line)), bench(line)
    assert (results(again), again.stderr) == (found, "")
    assert [(r["trained_on"]["count"], bool(r["init"])) for r in found[1:3]] == [(12, 0), (6, 1)]
    assert "Skipping then" in bench("run random --suite own.toml").stderr
    rows = list(csv.DictReader(StringIO(bench("report --format csv --table regimes").stdout)))
    assert [row["Model"] for row in rows][:2] == ["net.py:Net", "random"]
    assert float(rows[0]["then"]) == 50 * (found[2]["accuracy"] + found[3]["accuracy"])
    assert (rows[1]["then"], rows[3]["first"]) == ("", "50.00")


def test_a_smaller_suite_says_so(bench):
    line = "run solver --suite extrapolation --config Center --num-samples 10 --json"
    first = results(bench(line))[0]
    assert first["experiment"] == "suite extrapolation (Center; 10 per configuration)"
    assert (first["condition"], first["scored_on"]["count"]) == ("color=5..9", 2)


def test_a_report_opens_with_models_by_dataset_and_keeps_names_as_text(bench):
    name = "=1+1 & <i>_x"
    bench("run solver --data d.h5 --data e.h5")
    bench("run random --data d.h5 --name", name)
    lines = bench("report").stdout.splitlines()
    assert lines[2] == "| Model | d.h5 | e.h5 |"
    assert "| Shortcut: last row only | 50.00 | 50.00 |" in lines[:9]
    page = Path("runs/report.html").read_text()
    assert "it chose" in page
    assert "<i>" not in page
    assert r"=1+1 \& \textless{}i\textgreater{}\_x &" in bench("report --format latex").stdout
    for _ in range(2):
        bench("report --against solver --out t.csv")
    rows = list(csv.DictReader(StringIO(Path("t.csv").read_text())))
    assert (rows[-1]["Model"], rows[-1]["Against"]) == (f"'{name}", "solver (oracle)")
    Path("t.csv").write_text("mine")
    assert "never replaced" in bench("report --out t.csv", code=2).stderr


def test_names_stay_text():
    assert latex_text("[a]--é\\") == r"{[}a{]}-{}-é\textbackslash{}"
    assert "[U+7F51]" in latex_text("网")
    assert all(spreadsheet_text(t).startswith("'") for t in (" =a", "@a", "-a", "007", "1e3"))
    assert spreadsheet_text("3-stage") == "3-stage"


def test_the_paired_test_counts_puzzles_or_sets_of_twins():
    (base,) = read_results(Path(__file__).with_name("released") / "format-1/run/result.json")
    one, other = (replace(base, predictions=p, twin_families=None) for p in ("A" * 16, "aA" * 8))
    assert paired_test([one], [other]) == (0.5, pytest.approx(2 / 2**8), "exact McNemar")
    assert paired_test([one], [one])[1] == 1
    # A mean of 0.25 with a standard error of sqrt(1 / 240) gives t = 3.873 on 15 degrees.
    assert paired_test([one], [one, other])[1] == pytest.approx(0.0015, abs=1e-4)
    twins = replace(one, twin_families=Estimate(1, 0, 1, 2))
    assert paired_test([twins], [other])[1:] == (0.5, "sign")


def test_a_suite_skips_the_conditions_that_lack_the_chosen_configuration(bench):
    conditions = (f'{{name = "{c}", data = {{configs = ["{c}"]}}}}' for c in ("Center", "L-R"))
    Path("s.toml").write_text(f'variant = "iraven"\nconditions = [{", ".join(conditions)}]')
    outcome = bench("run random --suite s.toml --num-samples 10 --config L-R --json")
    assert [result["condition"] for result in results(outcome)] == ["L-R"]
    assert "Skipping Center" in outcome.stderr


def test_a_model_gets_pictures_in_small_batches_and_each_answer_finds_its_puzzle():
    puzzles, sizes = Data.load("d.h5").puzzles[np.arange(150) % 20], []

    class Reader:
        def predict(self, images):
            sizes.append(len(images))
            return images[:, 0, 0, 0]

    chosen, _ = ask(
        Reader(), Split(puzzles, lambda rows: np.tile(rows[:, None, None, None] % 7, (16, 1, 1)))
    )
    assert (sizes, chosen.tolist()) == ([64, 64, 22], [row % 7 for row in range(150)])


@pytest.mark.parametrize(("name", "columns"), [("A", "lllrrl"), ("A long name " * 2, "p{2.2cm}")])
def test_a_wide_table_of_paired_tests_wraps_its_cells(name, columns):
    test = Paired(name, name, name, 0.1, 0.5, "paired t, by set of twins")
    assert "\\begin{tabular}{" + columns in as_latex([], [test])


def test_a_suite_skips_the_conditions_that_its_variant_cannot_draw(bench):
    outcome = bench("run random --suite a-i-raven --data inductive --num-samples 10 --json")
    assert "Skipping color+size: Center" in outcome.stderr
    assert "size" in {result["condition"] for result in json.loads(outcome.stdout)["results"]}
