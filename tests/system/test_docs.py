"""The manual's blocks run, its menus load, its expressions bind, and its links and options lead somewhere."""

import contextlib
import json
import re
import shlex
import shutil
import subprocess
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from running import ROOT
from typer.main import get_command
from typer.testing import CliRunner

import eventsieve as es
from eventsieve.events.expressions.functions import FUNCTIONS, METHODS
from eventsieve.filters.menu.loading import load_menu
from eventsieve.filters.menu.schema import Menu, Path
from eventsieve.models.options import Options
from eventsieve.service.cli.main import app

PAGES = sorted(
    str(page.relative_to(ROOT)) for place in (".", "docs", "examples") for page in (ROOT / place).glob("*.md")
)
#: Blocks that install or never end. The demo has a test of its own, and the service is a fixture.
NOT_RUN = ("pip install", "eventsieve serve")


def text(page):
    return (ROOT / page).read_text()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text(page), re.DOTALL)


def prose(page):
    return re.sub(r"```.*?```", "", text(page), flags=re.DOTALL)


def first_column(page):
    """The code in the first cell of each row of a page's tables."""
    return [
        code for cell in re.findall(r"^\| (.*?) \|", prose(page), re.MULTILINE) for code in re.findall("`(.*?)`", cell)
    ]


@pytest.fixture(scope="module")
def run(server, program, tmp_path_factory):
    """Runs a page's shell blocks, and gives what each command printed. All pages share a folder and a service."""
    program("curl")
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "examples", folder / "examples")

    def command(line):
        name, *arguments = shlex.split(line.replace("\\\n", "").replace(":8000", f":{server.port}"), comments=True)
        if name == "curl":
            return subprocess.check_output([name, "--fail", "--silent", "--show-error", *arguments], text=True)
        assert name == "eventsieve"
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)  # A process for each would be slow.
        assert result.exit_code == 0, result.output
        return result.stdout

    def run(page):
        for menu in blocks(page, "yaml"):
            if named := re.match(r"# (\S+\.yaml)\n", menu):
                (folder / named[1]).write_text(menu)
        session = "".join(block for block in blocks(page, "sh") if not block.startswith(NOT_RUN))
        return [command(line) for line in re.split(r"\n(?=\S)", session.strip())]

    with pytest.MonkeyPatch.context() as patch, contextlib.chdir(folder):
        patch.setenv("EVENTSIEVE_URL", server.url)
        yield run


@pytest.fixture(scope="module")
def first_trigger(run):
    return run("README.md")


@pytest.fixture(scope="module")
def model():
    return es.train({"x": [0, 1, 2, 3], "y": [0, 0, 1, 1]}, label="y", cv=0)


def test_the_readme(first_trigger):
    *_, card, _, summary, kept, rates = first_trigger
    assert json.loads(card)["validation"]["roc_auc"] > 0.9
    assert json.loads(rates)["kept"] == json.loads(summary)["kept"] > 100
    assert len(kept.splitlines()) == 6
    assert blocks("README.md", "yaml") == [text("examples/jets.yaml")]


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("http", '"paths":{"signal":1'),
        ("studies", "heavy (shadow)"),
        ("commands", "collider"),
        ("training", "jets.html"),
    ],
)
def test_shell_blocks(run, first_trigger, page, expected):
    assert expected in "".join(run(f"docs/{page}.md"))


@pytest.mark.usefixtures("first_trigger")
def test_python_blocks():
    names = {}
    exec("\n".join(blocks("docs/python.md", "python")), names)
    assert len(names["kept"]) >= names["result"].counts["kept"] > 100
    exec("\n".join(blocks("docs/models.md", "python")), {})
    assert es.load_model("tagger.sieve").card["features"] == ["jet1_pt", "jet1_btag"]


def test_menus_load(model):
    menus = [load_menu(block) for page in PAGES for block in blocks(page, "yaml") if "paths:" in block]
    assert len(menus) >= 4
    for menu in menus:
        es.Trigger(menu, dict.fromkeys(menu.models.values(), model))


def test_expressions_bind(model):
    now = datetime(2026, 2, 1, tzinfo=UTC)
    event = dict.fromkeys(["x", "y", "energy", "any name", "ra", "dec"], 2.0) | {"ip": "10.1.2.3"}
    event |= {f"{name}_{field}": (40.0, 20.0) for name in ("Jet", "Muon") for field in ("pt", "eta", "phi", "mass")}
    event |= {"flags": 3, "t": now, "t0": now, "text": now.isoformat(), "labels": ["e"], "candidate": {"magpsf": 18.0}}
    table = pa.Table.from_pylist([event | {"jets": [{"pt": 40.0, "eta": 1.0}]}])
    table = table.append_column("tags", pa.array([{"source": "a"}], pa.map_(pa.string(), pa.string())))
    define = {f"e{number}": form for number, form in enumerate(first_column("docs/expressions.md"))}
    menu = {"models": {"m": "m"}, "define": define, "store": list(define), "paths": {"all": {}}}
    (kept,) = es.Trigger(menu, {"m": model}).run(table).kept.to_pylist()
    assert len(define) > 30
    assert [form for name, form in define.items() if kept[f"sieve_{name}"] is None] == []


def test_the_reference_leaves_nothing_out():
    keys = {field.alias or name for level in (Menu, Path) for name, field in level.model_fields.items()}
    assert keys <= set(first_column("docs/menus.md"))
    assert set(get_command(app).commands) <= set(first_column("docs/commands.md"))
    assert set(Options.model_fields) <= set(re.findall(r"`(\w+)`", text("docs/training.md")))
    assert {*FUNCTIONS, *METHODS} <= set(re.findall(r"\w+", text("docs/expressions.md")))


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_options_exist(page):
    commands = get_command(app).commands
    for name, rest in re.findall(
        r"(?:^|`)eventsieve ([a-z]+)([^`#|&\n]*)",
        "\n".join([*blocks(page, "sh"), *re.findall("`.*?`", prose(page))]),
        re.MULTILINE,
    ):
        known = {option for own in commands[name].params for option in (*own.opts, *own.secondary_opts)}
        assert set(re.findall(r" (--?[a-zA-Z][\w-]*)", rest)) <= known | {"--help"}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], file
