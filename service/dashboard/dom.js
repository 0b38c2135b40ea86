// Building the page, and writing numbers. Text only ever becomes a text node, so no name or value is read as markup.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value);
    else if (name.startsWith("on")) node[name] = value;
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replace a panel's content, unless that is the same: a selection, the focus and open details then stay. */
export function show(id, ...children) {
  const panel = byId(id), fresh = el("div", {}, children);
  if (panel.shown === fresh.innerHTML) return;
  panel.shown = fresh.innerHTML;
  panel.replaceChildren(...fresh.childNodes);
}

export const empty = (...children) => el("p", { class: "empty" }, children);
export const code = (text) => el("code", {}, text);
export const small = (text) => (text ? el("small", {}, text) : null);
export const badge = (text, tone = "") => el("span", { class: `badge ${tone}` }, text);
export const swatch = (colour) => el("span", { class: "swatch", style: { background: colour } });
export const bar = (share, colour) =>
  el("span", { class: "bar" }, el("span", { style: { width: `${100 * Math.min(share, 1)}%`, background: colour } }));

/** Columns are [heading, cell, options]. On a phone each row becomes a block, with the headings beside the values. */
export function table(rows, columns) {
  const cell = (row, [heading, content, options = {}]) =>
    el("td", { "data-heading": heading, class: options.class }, el("div", {}, content(row)));
  return el("table", { class: "rows" },
    el("thead", {}, el("tr", {}, columns.map(([heading, , options]) => el("th", options, heading)))),
    el("tbody", {}, rows.map((row) => el("tr", {}, columns.map((column) => cell(row, column))))));
}

const format = (options) => {
  const formatter = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? "–" : formatter.format(value));
};
export const whole = format({ maximumFractionDigits: 0 });
export const events = (count) => `${whole(count)} event${count === 1 ? "" : "s"}`;
export const exact = format({ maximumSignificantDigits: 5 });
const [fine, rough] = [3, 2].map((digits) => format({ style: "percent", maximumSignificantDigits: digits }));
export const percent = (share) => (share < 0.1 ? rough : fine)(share);
const digits = format({ maximumSignificantDigits: 3 });

export function short(value, unit = "") {
  const power = Math.min(Math.max(Math.floor(Math.log10(Math.abs(value) * 1.0005 || 1) / 3), 0), 5);
  const suffix = ["", "k", "M", "G", "T", "P"][power] + unit;
  return value == null ? "–" : digits(value / 1000 ** power) + (unit && "\u00a0") + suffix;
}

export function duration(seconds) {
  const [size, unit] = [[1, "s"], [1e-3, "ms"], [1e-6, "µs"]].find(([size]) => seconds >= size) ?? [1e-9, "ns"];
  return `${digits(seconds / size)} ${unit}`;
}

export const between = (interval, write = percent) => interval?.map((end) => write(end)).join(" to ");
export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
export const colourOf = (place) => `var(--path-${place % 8})`;
