"""Runs the benchmarks on Linux with two cores or more, and prints a Markdown table of ratios from this one run."""

import argparse
import dataclasses
import json
import os

os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], "1")

import bypasses
import cliffs
import consuming
import files
import kinds
import menus
import nearest
import over_http
import overload
import scaling
import training
import watched
from common import WORKER

SECTIONS = {
    "menus": menus.benchmark,
    "scaling": scaling.benchmark,
    "http": over_http.benchmark,
    "knn": nearest.benchmark,
    "files": files.benchmark,
    "kinds": kinds.benchmark,
    "training": training.benchmark,
    "watched": watched.benchmark,
    "overload": overload.benchmark,
    "kafka": consuming.benchmark,
    "cliffs": cliffs.benchmark,
    "bypasses": bypasses.benchmark,
    "footprint": over_http.footprint,
}


def figure(value, unit):
    if not unit.endswith("/s"):
        return f"{value:.3g} {unit}"
    size, prefix = next(
        pair for pair in [(1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")] if value >= pair[0] or pair[0] == 1
    )
    return f"{value / size:.3g} {prefix}" + ("B/s" if unit == "bytes/s" else "/s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: the first four")
    parser.add_argument("--all-peers", action="store_true", help="install and run Triton and the kNN libraries too")
    parser.add_argument("--json", help="also write the rows to this file")
    arguments, rows = parser.parse_args(), []
    print("| Work | eventsieve | Peer | Which | Ratio | Target |\n| --- | ---: | ---: | --- | ---: | --- |")
    for section in arguments.sections or list(SECTIONS)[:4]:
        os.sched_setaffinity(0, {WORKER})
        for row in SECTIONS[section](arguments.all_peers):
            rows.append(dataclasses.asdict(row) | {"ratio": row.ratio})
            figures = [figure(value, row.unit) if row.peer else "" for value in (row.ours, row.theirs)]
            target = f"{row.target:g}" + ("" if row.ratio >= row.target else ", missed") if row.target else ""
            print(f"| {row.work} | {' | '.join(figures)} | {row.peer} | {row.ratio:.2f} | {target} |", flush=True)
    if arguments.json:
        with open(arguments.json, "w") as file:
            json.dump(rows, file, indent=1)


if __name__ == "__main__":
    main()
