"""Files as people save them give the clean file's events, or a message that names the cause."""

import gzip
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import eventsieve as es
from eventsieve.events.arrow.tables import table_of
from eventsieve.events.formats import sources
from eventsieve.events.formats.csv import reader as csv_text
from eventsieve.events.formats.csv.numerals import refuse_stray_text
from eventsieve.events.formats.dialect import Dialect
from eventsieve.events.formats.hints import Hints
from eventsieve.events.formats.registry import decode, recognise
from eventsieve.events.limits import Allowance

CLEAN = "pt,eta,kind\n1.5,-2,mu\n20.25,0.5,e\n3,NA,mu\n"
EVENTS = [(1.5, -2, "mu"), (20.25, 0.5, "e"), (3, None, "mu")]
BARE = CLEAN.partition("\n")[2]
ASKED = Hints(frozenset({"pt", "kind"}), frozenset({"pt"}), frozenset({"kind"}))


def german(text):
    return text.replace(",", ";").replace(".", ",")


def read(text, hints=None, **dialect):
    body = text if isinstance(text, bytes) else text.encode()
    hints = (hints or Hints()).using(Dialect.of(**dialect))
    batches = decode(np.frombuffer(body, np.uint8), recognise(body[:256]), hints, Allowance(1 << 30, 10**7))
    return table_of([batch.arrow for batch in batches])


def rows(table):
    return [tuple(event.values()) for event in table.to_pylist()]


LAYOUTS = {
    "commas": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": german,
    "tabs": lambda text: text.replace(",", "\t"),
    "tabs and decimal commas": lambda text: german(text).replace(";", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "spaces": lambda text: text.replace(",", " "),
    "aligned": lambda text: "".join("{:>7} {:>6}  {:5}\n".format(*line.split(",")) for line in text.splitlines()),
    "space after commas": lambda text: text.replace(",", ", "),
    "quoted": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "trailing commas": lambda text: text.replace("\n", ",,\n"),
}
HABITS = {
    "plain": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CR": lambda text: text.replace("\n", "\r"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "mixed ends": lambda text: text.replace("\n", "\r\n", 2),
    "no last end": str.rstrip,
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n  \n"),
    "comments": lambda text: "# run 7\n# by the night shift\n" + text,
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_way_of_saving_gives_the_same_events(layout, habit):
    for hints in (Hints(), ASKED):
        table = read(HABITS[habit](LAYOUTS[layout](CLEAN)), hints)
        assert (table.column_names, rows(table)) == (["pt", "eta", "kind"], EVENTS)
    table = read(HABITS[habit](LAYOUTS[layout](BARE)))
    assert (table.column_names[:3], [row[:3] for row in rows(table)]) == (["c0", "c1", "c2"], EVENTS)


@pytest.mark.parametrize("hints", [Hints(), ASKED])
@pytest.mark.parametrize(
    "text",
    [
        "Muons of run 7\n\n" + CLEAN,
        "Muons,,\n,,\n" + CLEAN + ",,\n , ,\n,\n",
        CLEAN.replace("kind\n", "kind\n-,-,---\n"),
        "Exported,2024-05-01\nRows,3\n" + CLEAN,
        "sep=;\n" + german(CLEAN),
        "Muons\n" + CLEAN.replace(",", " "),
        CLEAN.replace("pt,eta,kind", " pt ,eta ,kind "),
        CLEAN.replace(",", ", ").replace("mu", '"mu"'),
        *(CLEAN.replace("NA", spelt) for spelt in ("", "?", "n/a", "#N/A", "NULL", "\\N", "<NA>", " na ")),
    ],
)
def test_titles_padding_and_missing_values(text, hints):
    table = read(text, hints)
    assert (table.column_names, rows(table)) == (["pt", "eta", "kind"], EVENTS)


def test_a_cell_may_span_lines_beyond_those_that_are_sampled():
    note = "one, two; three\n\n" * 150
    assert rows(read("x;note\n" + f'1,5;"{note}"\n' * 2)) == [(1.5, note)] * 2


@pytest.mark.parametrize(
    ("text", "names", "count"),
    [
        (",kind\n0,mu\n1,e", ["", "kind"], 2),
        ("id,tags\n1,a;2;3\n2,b;4;5", ["id", "tags"], 2),
        ("Run 7\nx\ty\n1\t2", ["x", "y"], 1),
        ("Export, March\nRun 7, night\nx;y;z\n1,5;2;a\n2,5;3;b", ["x", "y", "z"], 2),
        ("town;full name\nLeeds;Room 5", ["town", "full name"], 1),
        ("name\nAnn Lee\nBo Chen", ["name"], 2),
        ("2026-01-02,mu\n2026-01-03,e", ["c0", "c1"], 2),
        ("10:30;yes\n10:35;no", ["c0", "c1"], 2),
        ("true\nfalse", ["c0"], 2),
        ("nan,1\n2,3", ["c0", "c1"], 2),
        ("1;2;3\t4\n5;6;7\t8", ["c0", "c1"], 2),
        ("10:30,x\n10:35,1", ["c0", "c1"], 2),
        ("area,0-14,65+\nLeeds,12%,9%", ["area", "0-14", "65+"], 1),
        ("$5,mu\n$7,e", ["c0", "c1"], 2),
        ("10:35\t\n10:38\t1,5\n10:39\t2,5", ["c0", "c1"], 3),
        ("Run 7,\n,zip\n0,01234\n1,99501", ["", "zip"], 2),
        ("id hits\n1 1;2;3\n2 4;5;6", ["id", "hits"], 2),
        ('zip note\n99501 "a, b"\n01234 1,2', ["zip", "note"], 2),
        ("clock open\n10:34 no\n10:38 yes", ["clock", "open"], 2),
        ('when q\n"2026-01-02 10:03:00" NA\n"2026-01-02 10:04:00" -7', ["when", "q"], 2),
        ("start time\n2026-01-02 10:03:00\n2026-01-02 10:04:00", ["start time"], 2),
        ("full name\nAnn Lee\nRoom 5\nAnn Lee\nBo", ["full name"], 4),
        ("Name, Vorname;Alter\nMeier, Hans;42", ["Name, Vorname", "Alter"], 1),
        ("12 High St,Leeds,4\n14 Low Rd,York,5", ["c0", "c1", "c2"], 2),
    ],
)
def test_the_delimiter_and_the_header_are_found(text, names, count):
    table = read(text)
    assert (table.column_names, len(table)) == (names, count)


def test_names_bind_to_those_asked_for():
    assert read(CLEAN.replace("pt,eta,kind", "PT ,Eta,Kind"), ASKED).column_names == ["pt", "Eta", "kind"]
    assert read('{"PT ": 1, "Kind": "e"}', ASKED).to_pylist() == [{"pt": 1, "kind": "e"}]
    assert read("PT,pt,kind\n1,2, e ", ASKED).to_pylist() == [{"PT": 1, "pt": 2, "kind": "e"}]
    for text in ("# made today\n# pt kind\n1 e", "# pt,kind\n1,e"):
        assert read(text, ASKED).to_pylist() == [{"pt": 1, "kind": "e"}]
    assert read("Y,x\n1,2", Hints(named=frozenset("y"))).column_names == ["y", "x"]
    for text, names in (("PT,Pt\n1,2", {"pt"}), ("pT,x\n1,2", {"pt", "PT"})):
        with pytest.raises(es.SieveError, match='cannot tell which column is "pt"'):
            read(text, Hints.for_numbers(names))


@pytest.mark.parametrize(
    ("text", "cause", "option", "events"),
    [
        ("a;b\n1,234;5", "1,234 may be a fraction or thousands", {"decimal": ","}, [(1.234, 5)]),
        ("a\tb\n1,234\t5", "1,234 may be a fraction or thousands", {"decimal": "."}, [(1234, 5)]),
        ("a;b\n1.234;5", "1.234 may be a fraction or thousands", {"decimal": ","}, [(1234, 5)]),
        ("0,1,2\n3,4,5", "may be a header or an event", {"header": True}, [(3, 4, 5)]),
        ("x,1.5,2\n3,4,5", "may be a header or an event", {"header": False}, [("x", 1.5, 2), ("3", 4, 5)]),
        ("1;2;3|e\n4;5;6|mu", "may separate the cells", {"delimiter": "|"}, [("1;2;3", "e"), ("4;5;6", "mu")]),
        ("1;2,e,7\n4;5,mu,8", "may separate the cells", {"delimiter": ","}, [("1;2", "e", 7), ("4;5", "mu", 8)]),
        ("7 8 1;2\n9 0 4;5", "may separate the cells", {"delimiter": "space"}, [(7, 8, "1;2"), (9, 0, "4;5")]),
        ("Exported,today\npt,n\n1,2", "look like a header", {"header": True}, [("pt", "n"), ("1", "2")]),
        ("Muons\npt\n1.5", "look like a header", {"header": True}, [("pt",), ("1.5",)]),
        ("Ann,mu\nBo,mu", "may be a header or an event", {"header": False}, [("Ann", "mu"), ("Bo", "mu")]),
        ("a,,b\nx,1,y", "may be a header or an event", {"header": True}, [("x", 1, "y")]),
        ("NA;x\n2;3", "may be a header or an event", {"header": True}, [(2, 3)]),
        ("a b\nRoom 5\nAnn Lee", "spaces may separate", {"delimiter": ","}, [("Room 5",), ("Ann Lee",)]),
        ('"a b" 1;2\n"c d" 3;4', "may separate the cells", {"delimiter": "space"}, [("a b", "1;2"), ("c d", "3;4")]),
        ("a;b\n1;2;3\n4", "row '1;2;3' has 3|separates the cells", {"delimiter": ","}, [("1;2;3",), ("4",)]),
    ],
)
def test_an_ambiguous_file_asks_for_an_option(text, cause, option, events):
    with pytest.raises(es.SieveError, match=cause):
        read(text)
    assert rows(read(text, **option)) == events


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n1,2\n3,4,5\n6,7,8\n", "row '3,4,5' has 3"),
        ("x;y\n1;2\n3;4;5\n6;7;8\n", "row '3;4;5' has 3"),
        ("1,2\n3,4,5\n6,7,8\n", "row '3,4,5' has 3"),
        ("5\n3,4,5\n6,7,8\n", "row '3,4,5' has 3"),
        ("a;b\n1;2\nc;d;e\n6;7;8\n", "row 'c;d;e' has 3"),
        ("a b\n1 2\n3 4\n5\n6 7", "row '5' has 1"),
        ("a;b\n1;2\n3;4\nTotal\n", "row 'Total' has 1"),
        ('a,b\n1,"mu\n2,e\n3,e\n', "never closed"),
        (",0,1,2,y\n0,5,6,7,mu\n", "may be a header or an event"),
        ("pt,phi\nGeV,rad\n1,2\n3,4\n", "look like a header"),
        ("a b c\n6 90 1\n7\n8\n", "row '7' has 1"),
        ('"a b" c\nx y\n', "what separates the cells"),
        ('a,b\n1,2\n",\n', "never closed"),
        ("Run|\nx|\ne|5", "may be a header or an event"),
        ("a,a\n1,2", 'more than one column is named "a"'),
        (" \n,,\n", "empty"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("mu", "µ").encode("latin-1"), "UTF-8"),
        (CLEAN.encode() + b"\xb5\n", "UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "gzip"),
    ],
)
def test_no_event_is_skipped_to_make_a_table_fit(text, cause):
    with pytest.raises(es.SieveError, match=cause):
        read(text)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('a,b\n1,"mu\n2,e\n\n3,5"\n4,e\n', "line 2, .* rows up to line 5"),
        ('a,b,c\n1,mu,2\n3,",4\n5,",6\n', "line 3, .* rows up to line 4"),
        ('a,b,c\n1,"mu,2\n3,e,4"\n', "line 2, .* rows up to line 3"),
        ('a;b\n"mu;1,5\ne";NA\n', "line 2, .* rows up to line 3"),
        ('a,b\nx,"mu\ny,e"\n', "line 2, .* rows up to line 3"),
        ('a b\n0  e\n1  "mu\n2  e"\n', "line 3, .* rows up to line 4"),
        ('a\n1\n"2\n3"\n', "line 3, .* rows up to line 4"),
        ('a,"b\n1,2\n3,4"\n5,6\n', "line 1, .* rows up to line 3"),
        ('a,b\n1,"one\ntwo"\n2,"mu\nx,"e"\n', "line 4, .* closed only inside a cell"),
        ('a,b\n1,e\n2,"mu', "line 3, before 'mu', is never closed"),
    ],
)
def test_a_stray_quote_hides_no_event(text, cause, end):
    with pytest.raises(es.SieveError, match=cause):
        read(text.replace("\n", end))


@pytest.mark.parametrize("first", [7, "Ann"])
@pytest.mark.parametrize("note", ["one\ntwo", "9 High St\r\nLeeds, UK", 'say "hi",\n\n"bye"\n', "\n", "1,2\n3,4"])
def test_a_quoted_cell_may_span_lines(first, note):
    quoted = note.replace('"', '""')
    assert rows(read(f'a,b\n{first},5" pipe\n{first},"{quoted}"\n')) == [(first, '5" pipe'), (first, note)]


def test_quotes_are_followed_across_the_blocks_of_a_long_file(monkeypatch):
    monkeypatch.setattr(csv_text, "WHOLE", 1 << 10)
    text = "a,b\n" + '1,"one\ntwo,three"\n' * 200
    assert rows(read(text)) == [(1, "one\ntwo,three")] * 200
    with pytest.raises(es.SieveError, match=r"line 402, .* rows up to line 703"):
        read(text + '1,"mu\n' + "2,e\n" * 300 + '3,e"\n')


def test_a_number_column_is_never_left_as_text():
    text = "pt;kind\n1.234,5;e\n2,5;mu"
    with pytest.raises(es.SieveError, match=r"\"pt\" holds '1.234,5'.*`decimal`"):
        read(text, ASKED)
    assert rows(read(text, ASKED, decimal=",")) == [(1234.5, "e"), (2.5, "mu")]
    with pytest.raises(es.SieveError, match='"a" looks numeric'):
        read('a,b\n"1,200","9,000"\n30,4', Hints(needed=frozenset("ab")))
    assert rows(read("1,5;g\n2,5;h")) == [(1.5, "g"), (2.5, "h")]
    assert rows(read("q,x\n+1,+0.5\n-1,2")) == [(1, 0.5), (-1, 2)]
    assert rows(read("hits\tx\n1,2\t0.5\n")) == [("1,2", 0.5)]


def test_a_trigger_can_be_told_the_decimal_mark(tmp_path):
    (file := tmp_path / "e.csv").write_text("pt;kind\n1,234;e\n0;mu")
    menu = {"paths": {"p": {"when": "pt > 1"}}}
    with pytest.raises(es.SieveError, match="`decimal`"):
        es.Trigger(menu).run(file)
    assert [es.Trigger(menu, decimal=mark).run(file).kept["pt"].to_pylist() for mark in ".,"] == [[1234], [1.234]]


@pytest.mark.parametrize("layout", ["decimal commas", "aligned"])
def test_a_long_file_is_read_in_blocks(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(csv_text, "WHOLE", 1 << 12)
    text = "Title\n" + LAYOUTS[layout]("pt,eta,kind\n" + "1,2,e\n" * 2000 + BARE) + "\n" * 3000
    (tmp_path / "e.txt.gz").write_bytes(gzip.compress(text.replace("\n", "\r").encode()))
    batches = [batch.arrow for batch in sources.batches(tmp_path / "e.txt.gz", Hints())]
    assert len(batches) > 1
    assert rows(table_of(batches)) == rows(read(text)) == [(1, 2, "e")] * 2000 + EVENTS


@pytest.mark.parametrize(
    ("file", "delimiter", "header"),
    [
        ("bank.csv", ";", 0),
        ("shuttle.txt", " ", None),
        ("higgs.tsv", "\t", None),
        ("magic04.data", ",", None),
        ("spambase.data", ",", None),
        ("htru2-no-header.csv", ",", None),
    ],
)
def test_public_files_read_as_pandas_does_when_told_how(data, file, delimiter, header):
    frame = pd.read_csv(data / file, sep=delimiter, header=header)
    expected = {name if header == 0 else f"c{name}": list(column) for name, column in frame.items()}
    assert table_of([batch.arrow for batch in sources.batches(data / file, Hints())]).to_pydict() == expected
    assert read((data / file).read_bytes()).to_pydict() == expected


def test_reading_text_loads_no_pandas():
    script = """
import sys, numpy
from eventsieve.events.formats.hints import Hints
from eventsieve.events.formats.registry import decode, is_quick, recognise
from eventsieve.events.limits import Allowance
for text in (b"a,b\\n1,0.12345678901234567", b"a\\n1", b'{"a": 1, "b": "x", "c": true}', b"a;b\\n1,5;NA"):
    arguments = numpy.frombuffer(text, numpy.uint8), recognise(text), Hints.for_numbers("a")
    list(decode(*arguments, Allowance(999, 9)))
    print(is_quick(*arguments), "pandas" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.splitlines() == ["True False"] * 3 + ["False False"]


@pytest.mark.parametrize("odd", ["\u22125", "(5)", "5-", "1,234.5", "1\u00a0234", "\uff15", "5 %", "$5"])
def test_numbers_in_other_spellings_are_not_taken_for_categories(odd):
    with pytest.raises(es.SieveError, match='"x" looks numeric'):
        refuse_stray_text("x", pa.array([odd, odd, "about 3", "NA", "", None, "?"]))
    for fine in (["mu", "e", odd], ["007", "010"], ["2024-01-02"], ["10.0.0.1"], ["NA"]):
        refuse_stray_text("x", pa.array(fine))


@pytest.mark.parametrize(
    ("body", "query", "header"),
    [
        (("\ufeffMuons\r\n" + german(CLEAN).upper().replace("\n", "\r\n")).encode(), "", "Accept: */*"),
        (gzip.compress(german(CLEAN).encode()), "", "Accept: */*"),
        (gzip.compress(CLEAN.encode()), "", "Content-Encoding: gzip"),
        (gzip.compress(b'[{"PT": 1.5}, {"PT": 20.25}, {"PT": 3}]'), "", "Content-Type: application/gzip"),
        (b"pt:x\n1,500:1\n20,250:2\n3:3", "?delimiter=:&decimal=,&header=true", "Content-Type: text/csv"),
    ],
)
def test_curl_sends_such_files_as_they_are(server, program, name, body, query, header):
    server.http.put(f"/v1/triggers/{name}", json={"paths": {"p": {"when": "2 < pt < 21"}}}).raise_for_status()
    url = f"{server.url}/v1/triggers/{name}/events{query}"
    command = [program("curl"), "-sS", "--noproxy", "*", "-H", header, "--data-binary", "@-", url]
    answer = json.loads(subprocess.run(command, input=body, capture_output=True, check=True).stdout)
    assert (answer.get("seen"), answer.get("kept")) == (3, 2), answer
