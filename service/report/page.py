"""The page. It carries plotly's script, so it opens offline."""

from html import escape
from typing import Any

from plotly.offline import get_plotlyjs

from ...models.file import checking
from ...models.model import Model
from . import tables
from .charts import Chart, Study, charts

_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #0f172a; background: #f8fafc; margin: 0 auto; padding: 16px;
       max-width: 1180px; overflow-wrap: anywhere }
h1 { margin: 8px 0 0 } h2 { font-size: 16px; margin: 0 0 4px } p { color: #475569; margin: 0 0 12px }
.warning { background: #fef2f2; border-left: 5px solid #dc2626; color: #7f1d1d; font-weight: 600; padding: 12px }
.figures, main { display: grid; gap: 12px; margin-bottom: 12px }
.figures { grid-template-columns: repeat(auto-fit, minmax(160px, 1fr)) } .figures b { display: block; font-size: 20px }
main { grid-template-columns: repeat(auto-fit, minmax(min(460px, 100%), 1fr)) }
section { background: white; border: 1px solid #e2e8f0; border-radius: 8px; padding: 14px; overflow-x: auto }
.wide { grid-column: 1 / -1 }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { border-top: 1px solid #e2e8f0; padding: 5px 10px; text-align: left; vertical-align: top }
"""


def report(model: Model, name: str = "Model") -> str:
    """A model's report, as the text of an HTML file."""
    card = dict(model.card)
    with checking():
        study = Study.model_validate(model.study)
    figures = (f"<section>{what}<b>{escape(value)}</b></section>" for what, value in tables.headline(card).items())
    sections = [
        *map(_table, tables.thresholds(card)),
        *(_chart(chart, number) for number, chart in enumerate(charts(study, card))),
        *map(_table, tables.details(card)),
    ]
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><link rel="icon" href="data:,">
<title>{escape(name)}: eventsieve report</title><style>{_STYLE}</style><script>{get_plotlyjs()}</script>
<h1>{escape(name)}</h1><p>{escape(_summary(card))}</p>
{"".join(f'<p class="warning">{escape(warning)}</p>' for warning in tables.warnings(card))}
<div class="figures">{"".join(figures)}</div><main>{"".join(sections)}</main>
<script>addEventListener("load", () => dispatchEvent(new Event("resize")))</script></html>
"""


def _summary(card: dict[str, Any]) -> str:
    if "imported_from" in card:
        return f"A {card['kind']} model from {tables.text(card['imported_from'])}. It was not validated here."
    start = f"A {card['kind']} model, trained on {tables.text(card.get('events'))} events."
    validation = tables.mapping(card.get("validation"))
    if not validation:
        return f"{start} It was not validated, so it has no curves; train it with cv=5 for those."
    events, method = tables.text(validation.get("events")), tables.text(validation.get("method"))
    figures = f"{start} The figures are from {events} held-out events ({method})"
    search = tables.mapping(card.get("search"))
    if not search:
        return f"{figures}. No option was left open, so there is no curve over complexity."
    return f"{figures}. {tables.text(search.get('events'))} other events chose the options."


def _table(rows: tables.Rows) -> str:
    lines = [("th", rows.headings), *(("td", cells) for cells in rows.cells)]
    body = "".join(f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>" for tag, cells in lines)
    return f'<section class="wide"><h2>{rows.title}</h2><table>{body}</table></section>'


def _chart(chart: Chart, number: int) -> str:
    options = {"full_html": False, "include_plotlyjs": False, "config": {"displayModeBar": False, "responsive": True}}
    plot = "" if chart.figure is None else chart.figure.to_html(div_id=f"chart{number}", **options)
    return f"<section><h2>{escape(chart.title)}</h2><p>{chart.caption}</p>{plot}</section>"
