"""Draws the README's chart from the rows that `run.py --json` wrote: `chart.py ROWS.json > docs/speed.svg`."""

import json
import math
import re
import sys
from html import escape
from pathlib import Path

LEFT, WIDTH, STEP, TOP, LEAST, LARGEST = 400, 340, 24, 44, 0.4, 16


def place(ratio):
    return LEFT + WIDTH * math.log(ratio / LEAST) / math.log(LARGEST / LEAST)


rows = json.loads(Path(sys.argv[1]).read_text())
shown = re.compile(r"POST events|Trigger.run, (.*1,000,000 (rows|events)|ADL task)")
raced = [row for row in rows if shown.match(row["work"])]
rows = raced + [row for row in rows if not row["peer"]]
bottom = TOP + STEP * len(rows)
print(f'<svg xmlns="http://www.w3.org/2000/svg" width="790" height="{bottom + 26}" style="font: 13px sans-serif">')
print('<rect width="100%" height="100%" fill="white"/>')
print('<text x="10" y="22" font-weight="bold">Events a second on one core, as a multiple of the fastest peer</text>')
for tick in (1, 2, 4, 8, 16):
    print(f'<path d="M{place(tick):.0f} {TOP - 6}V{bottom}" stroke="{"#555" if tick == 1 else "#ddd"}"/>')
    print(f'<text x="{place(tick):.0f}" y="{bottom + 16}" text-anchor="middle" fill="#555">{tick}x</text>')
for number, row in enumerate(rows):
    y, (start, end) = TOP + STEP * number, sorted([place(1), place(row["ratio"])])
    label = row["work"].removeprefix("Trigger.run, ")
    print(f'<text x="{LEFT - 10}" y="{y + 13}" text-anchor="end">{escape(label)}</text>')
    print(f'<rect x="{start:.0f}" y="{y}" width="{end - start:.0f}" height="17" fill="#2b6cb0"/>')
    print(f'<text x="{end + 6:.0f}" y="{y + 13}">{row["ratio"]:.1f}x</text>')
print("</svg>")
