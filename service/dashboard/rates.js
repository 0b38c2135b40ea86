// The panels that show how much is kept, by which path, and whether anything is amiss.

import {
  badge, bar, between, code, colourOf, duration, el, empty, events, exact, percent, short, show, small, swatch, table,
  whole,
} from "./dom.js";

const MOST_FLOWS = 24, MOST_OVERLAPS = 12, MOST_FEATURES = 6;
const TROUBLE = {
  high: "takes more of the stream than usual",
  low: "takes less of the stream than usual",
  silent: "has stopped keeping events",
};
const find = (mapping, name) => (mapping && Object.hasOwn(mapping, name) ? mapping[name] : undefined);
const furthest = (model) => Object.entries(model.features).sort((a, b) => b[1].distance - a[1].distance);
const toneOf = (status) => (status === "ok" ? "good" : status === "drifted" || status in TROUBLE ? "bad" : "");

/** The paths in the menu's order, then those of past menus that kept something in the window. */
export function pathsOf({ rates, trigger, drift, efficiency }) {
  return Object.entries(rates.paths)
    .filter(([, own]) => own.active || own.kept)
    .map(([name, own], place) => ({
      ...own, name, colour: colourOf(place), rule: (own.active && find(trigger.paths, name)) || {},
      band: find(drift.paths, name), truth: find(efficiency.paths, name),
    }));
}

export function drawSummary({ rates, trigger, drift, efficiency }) {
  const tile = (id, title, value, note, tone = "") =>
    el("div", { id, class: `card tile ${tone}` }, el("h2", {}, title), el("strong", {}, value), small(note));
  // While the interval is wide, the estimate alone would promise too much.
  const { efficiency: estimate, efficiency_interval: ends } = efficiency;
  const caught = estimate == null ? ["–", efficiency.labelled ? "not known; see Paths" : "needs labels"]
    : ends[1] - ends[0] < 0.2 ? [percent(estimate), `95% interval ${between(ends)}`]
    : [`${Math.floor(100 * ends[0])}–${Math.ceil(100 * ends[1])}%`, `95% interval; estimate ${percent(estimate)}`];
  show("tiles",
    tile("seen-tile", "Input", short(rates.seen_hz, "Hz"), `${events(rates.seen)}, ${short(rates.seen_bytes, "B")}`),
    tile("kept-tile", "Kept", short(rates.kept_hz, "Hz"), `${events(rates.kept)}, ${short(rates.kept_bytes, "B")}`),
    tile("reduction-tile", "Reduction", rates.reduction ? `${short(rates.reduction)} : 1` : "–",
      rates.byte_reduction ? `${short(rates.byte_reduction)} : 1 in bytes` : "nothing kept"),
    tile("efficiency-tile", "Signal kept", ...caught),
    tile("errors-tile", "Errors", short(rates.errors_hz, "Hz"), events(rates.errors), rates.errors ? "bad" : ""));

  const alert = (...children) => el("p", { class: "alert" }, children);
  const drifted = (model) => furthest(model).filter(([, own]) => own.drifted).map(([name]) => name);
  show("alerts",
    Object.entries(drift.paths).filter(([, path]) => path.status in TROUBLE).slice(0, 5)
      .map(([name, path]) => alert("Path ", el("b", {}, name), ` ${TROUBLE[path.status]}.`)),
    Object.entries(drift.models).filter(([, model]) => model.status === "drifted").map(([alias, model]) =>
      alert("The stream has drifted from what ", el("b", {}, alias), " was trained on: ", drifted(model).slice(0, 5).join(", "), ".")),
    !rates.seen && el("p", { class: "hint" }, "No events in this window. Send some with ",
      code(`eventsieve send ${trigger.name} FILE --url ${location.origin}`)));
}

export function drawPaths(paths, { efficiency, trigger }) {
  const number = (title) => ({ class: "number", title });
  const hz = (name) => (path) => [short(path[`${name}_hz`], "Hz"), small(whole(path[name]))];
  const figure = (name) => (path) => [percent(path.truth?.[name]), small(between(path.truth?.[`${name}_interval`]))];
  const budget = ({ rule, threshold, budget_hz, kept_hz, colour }) => [
    [rule.keep, rule.max_rate && `at most ${rule.max_rate}`, rule.prescale && `1 in ${whole(rule.prescale)}`,
      rule.once_per && `once in ${rule.once_per.within}`].filter(Boolean).join(", ") || "all",
    budget_hz && bar(kept_hz / budget_hz, colour),
    rule.rank && small(threshold == null ? "no threshold yet" : `${rule.rank} ≥ ${exact(threshold)}`),
  ];
  const status = ({ active, band, rule, would_keep }) => [
    active ? badge(band?.status ?? "learning", toneOf(band?.status)) : badge("past menu"),
    rule.shadow && small(`shadow: would keep ${whole(would_keep ?? 0)}`),
  ];
  show("paths",
    table(paths, [
      ["Path", (path) => [swatch(path.colour), el("b", {}, path.name)], { class: "lead" }],
      ["Status", status, { title: "Its share of the stream, against the usual" }],
      ["Passed", hz("passed"), number("Passed the condition, before budgets and the prescale")],
      ["Kept", hz("kept"), number()],
      ["Pure", hz("pure"), number("Kept by this path alone")],
      ["Shared", hz("shared"), number("An event that n paths kept counts 1/n for each")],
      ["Unknown", (path) => whole(path.unknown), number("Left undecided")],
      ["Budget", budget],
      ...(efficiency.labelled ? [
        ["Precision", figure("precision"), number("The share of signal among its events")],
        ["Efficiency", figure("efficiency"), number("The share of the whole stream's signal that it keeps")],
      ] : []),
    ]),
    el("p", { class: "empty" }, efficiency.labelled ? [
      `Precision and efficiency are from all labels, whatever the window: ${whole(efficiency.labelled)} of `,
      `${whole(efficiency.kept)} events${efficiency.menu === trigger.menu ? "" : " that an earlier menu kept"}.`,
      efficiency.note && ` Note: ${efficiency.note}.`,
    ] : ["For precision and efficiency, label some kept events: ", code(`eventsieve label ${trigger.name} FILE`)]));
}

const line = (label, middle, ...figures) =>
  el("div", { class: "line" }, label, middle, figures.map((figure) => el("span", { class: "number" }, figure)));

export function drawFlow(paths) {
  const flows = paths.filter((path) => path.cut_flow[0]?.entered);
  const step = (path) => ({ step: text, entered, left, share_interval }) =>
    line(code(text), bar(entered && left / entered, path.colour),
      el("span", { title: between(share_interval) }, percent(entered ? left / entered : null)), short(left));
  show("flow", !flows.length ? empty("Each cut shows here, with the events that it leaves, once some have come.") : [
    flows.slice(0, MOST_FLOWS).map((path) => [el("h3", {}, swatch(path.colour), path.name), path.cut_flow.map(step(path))]),
    flows.length > MOST_FLOWS && empty("For the other paths, see ", code("eventsieve rates --detail")),
  ]);
}

export function drawOverlaps(paths) {
  const busiest = new Set(paths.filter((path) => path.kept).sort((a, b) => b.kept - a.kept).slice(0, MOST_OVERLAPS));
  const shown = paths.filter((path) => busiest.has(path));
  if (shown.length < 2) return show("overlaps", empty("Overlaps show once two paths have kept events."));
  const cell = (path, other) => {
    const both = find(path.overlap, other.name) ?? 0, depth = 55 * Math.sqrt(both / path.kept);
    const style = { background: `color-mix(in srgb, var(--accent) ${depth}%, var(--ground))` };
    return path === other ? el("td") : el("td", { style, title: events(both) }, percent(both / path.kept));
  };
  show("overlaps", el("table", { class: "matrix" },
    el("tr", {}, el("td"), shown.map((path) => el("th", { title: path.name }, path.name))),
    shown.map((path) => el("tr", {}, el("th", { title: path.name }, path.name), shown.map((other) => cell(path, other))))));
}

export function drawDrift({ limit, models }) {
  const feature = ([name, { distance, drifted }]) =>
    line(code(name), bar(distance / (4 * limit), drifted ? "var(--bad)" : "var(--good)"), distance.toFixed(3));
  const model = ([alias, own]) => [
    el("h3", {}, alias, " ", small(own.model), " ", badge(own.status, toneOf(own.status))),
    own.status === "learning" && empty("Waiting for enough events."),
    own.status === "no profile" && empty("Its training events are not known, as for any imported model."),
    el("div", { class: "limited" }, furthest(own).slice(0, MOST_FEATURES).map(feature)),
  ];
  const entries = Object.entries(models), measured = entries.some(([, own]) => Object.keys(own.features).length);
  show("drift", entries.length ? [entries.map(model), measured && empty(`The furthest features. Drift is a distance clearly past the mark, ${limit}.`)]
    : empty("Drift compares the stream with a model's training events, and this menu uses no model."));
}

export function drawStages({ stages, seen }) {
  const total = Object.values(stages).reduce((sum, seconds) => sum + seconds);
  show("stages", !seen ? empty("No events in this window.") : [
    Object.entries(stages).map(([stage, seconds]) =>
      line(el("span", {}, stage), bar(seconds / total, "var(--accent)"), duration(seconds), duration(seconds / seen))),
    empty("In all, and for one event."),
  ]);
}
