// The panels that show what is stored: events, models and menus.

import { badge, code, el, empty, exact, moment, show, small, table } from "./dom.js";

const MOST_MENUS = 20;
const clock = (event) => new Date(event.time).toLocaleTimeString();

export function drawEvents(id, events, open) {
  if (!events.length) {
    return show(id, empty(id === "kept" ? "Nothing has been kept yet."
      : "None. An event that a path cannot decide, for a null or NaN, comes here with the cause."));
  }
  const names = events[0].values.map(([name]) => name).slice(0, id === "kept" ? 7 : 3);
  const value = (name) => (event) => event.values.find(([own]) => own === name)?.[1];
  const why = id === "kept" ? ["Kept by", (event) => event.paths.map((path) => badge(path)), { class: "prose" }]
    : ["Cause", (event) => event.error, { class: "prose" }];
  show(id, table(events, [
    ["Stored", (event) => el("button", { class: "link", onclick: () => open(event.seq) }, `#${event.seq} at ${clock(event)}`), { class: "lead" }],
    why,
    ...names.map((name, place) => [name, value(name), { class: `number value ${place > 2 ? "spare" : ""}` }]),
  ]));
}

const written = (value) => (typeof value === "number" && !Number.isInteger(value) ? exact(value) : JSON.stringify(value));
const pairs = (entries) => el("dl", {}, entries.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));

function condition({ condition: text, value, inputs = {}, parts }) {
  const [word, tone] = value == null ? ["unknown", "bad"] : value ? ["true", "good"] : ["false", ""];
  const values = Object.entries(inputs).map(([name, input]) => `${name} = ${written(input)}`).join(", ");
  return el("li", {}, badge(word, tone), " ", code(text), " ", small(values), parts && el("ul", {}, parts.map(condition)));
}

export function drawEvent(event) {
  const path = ([name, conditions]) => [
    el("h3", {}, name, " ", event.paths?.includes(name) && badge("kept it", "good")),
    el("ul", {}, conditions.map(condition)),
  ];
  const model = ([alias, { score, ...rest }]) =>
    el("details", {}, el("summary", {}, el("b", {}, alias), ` scores ${written(score)}`), el("pre", {}, yaml(rest, written)));
  show("event",
    el("h2", {}, `${event.error ? "Error" : "Kept"} event #${event.seq} `, small(moment(event.time))),
    event.error ? el("p", { class: "alert" }, event.error) : empty(`Weight ${exact(event.weight)}, menu ${event.menu}.`),
    event.note && empty(event.note),
    Object.entries(event.conditions ?? {}).map(path),
    Object.entries(event.models ?? {}).map(model),
    el("h3", {}, "Values"), pairs(event.values));
}

export function drawModels({ models, cards, trigger }, report) {
  const used = Object.entries(trigger.models ?? {});
  const link = (reference) => el("a", { href: report.address(reference), target: "_blank", onclick: report.open(reference) }, reference);
  const active = (card) => {
    const reference = `${card.name}@${card.version}`, aliases = used.filter(([, own]) => own === reference).map(([alias]) => alias);
    const auc = card.validation?.roc_auc;
    return [
      el("h3", {}, `${aliases.join(", ")}: `, link(reference)),
      el("div", {}, `${card.kind}, ${card.features.length} features`, auc != null && `, ROC AUC ${exact(auc)}`),
      [card.warnings ?? []].flat().map((warning) => el("p", { class: "alert" }, warning)),
    ];
  };
  const others = models.filter(({ name, version }) => !used.some(([, own]) => own === `${name}@${version}`));
  show("models", !models.length && !cards.length
    ? empty("None yet. Train one with ", code("eventsieve train FILE --label COLUMN --name NAME")) : [
      cards.map(active),
      others.length > 0 && el("h3", {}, "Not in this menu"),
      others.map(({ name, version, kind }) => el("div", {}, link(`${name}@${version}`), " ", small(kind))),
      empty("Each name leads to that version's report."),
    ]);
}

export function drawMenus(history) {
  const entry = ({ version, time, menu, document }, age) =>
    el("details", { open: age === 0 },
      el("summary", {}, el("b", {}, `Version ${version} `), small(`${moment(time)}, ${menu ?? "deleted"}`), " ", age === 0 && badge("active", "good")),
      document && el("pre", {}, yaml(document)));
  show("menus", history.slice(-MOST_MENUS).reverse().map(entry));
}

/** For reading, not for parsing. */
function yaml(mapping, write = String, indent = "") {
  const nested = (value) => value && typeof value === "object" && Object.keys(value).length;
  const flat = (value) => (value && typeof value === "object"
    ? (Array.isArray(value) ? `[${value.map(flat).join(", ")}]` : `{${Object.entries(value).map(([k, v]) => `${k}: ${flat(v)}`).join(", ")}}`)
    : write(value));
  return Object.entries(mapping).map(([key, value]) => {
    if (Array.isArray(value) && nested(value[0])) return [`${indent}${key}:`, ...value.map((item) => `${indent}  - ${flat(item)}`)].join("\n");
    return nested(value) && !Array.isArray(value) ? `${indent}${key}:\n${yaml(value, write, `${indent}  `)}` : `${indent}${key}: ${flat(value)}`;
  }).join("\n");
}
