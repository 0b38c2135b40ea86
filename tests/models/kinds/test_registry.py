"""A kind is declared in one place, and costs nothing until it is trained."""

import subprocess
import sys

from naive import blobs, table_of

import eventsieve as es


def output_of(program, *arguments):
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_scoring_imports_no_scikit_learn_and_the_list_of_commands_no_numba(tmp_path):
    es.train(table_of(*blobs(dims=1)), label="y", cv=0).save(tmp_path / "m.sieve")
    program = """
import sys
from eventsieve.service.cli.main import app
app(["--help"], standalone_mode=False)
assert "numba" not in sys.modules
import eventsieve as es
from eventsieve.models.warmup import warm_up_models
warm_up_models()
es.load_model(sys.argv[1]).score({"x0": [1.0]})
assert "sklearn" not in sys.modules
"""
    assert "train" in output_of(program, tmp_path / "m.sieve")


NEW_KIND = """
import sys
from eventsieve.models.kinds import registry
from eventsieve.models.kinds.kind import Option
from eventsieve.models.kinds.logistic import Logistic

class Shrunk(Logistic):
    kind = "shrunk"
    options = (Option("gain", float, "Factor.", 1.0, (0.01, 0.1, 1.0, 30.0)), Option("lean", int, "Bias.", 0, (0, 9)))

    @classmethod
    def fit(cls, events, options):
        whole, _ = super().fit(events, {"C": 1})
        gain = options["gain"]
        return cls(events.features, gain * whole.weights, gain * whole.intercepts + options["lean"]), True

registry.KINDS["shrunk"] = registry.SCORERS["shrunk"] = Shrunk

import eventsieve as es
from eventsieve.service.cli.main import app

for given in ([], ["--gain", "0.5"]):
    app(["train", sys.argv[1], "--label", "y", "--kind", "shrunk", "-o", sys.argv[2], *given], standalone_mode=False)
    model = es.load_model(sys.argv[2])
    card = model.card
    print("RESULT", card["gain"], card["lean"], card["search"]["chosen"], "by gain" in es.report(model))
"""


def test_a_new_kind_needs_only_its_class_and_its_line_in_the_registry(tmp_path):
    table_of(*blobs(2000)).to_pandas().to_csv(tmp_path / "in.csv", index=False)
    lines = output_of(NEW_KIND, tmp_path / "in.csv", tmp_path / "m.sieve").splitlines()
    assert [line for line in lines if line.startswith("RESULT")] == [
        "RESULT 1.0 0 ['gain', 'lean'] True",
        "RESULT 0.5 0 ['lean'] False",
    ]
