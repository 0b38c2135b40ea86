// Rates over time, on a logarithmic scale: input and kept lie orders of magnitude apart.

import { byId, colourOf, el, empty, moment, short, show, svg, swatch } from "./dom.js";

const HEIGHT = 220, LEFT = 44, RIGHT = 8, TOP = 8, BOTTOM = 22, MOST_PATHS = 8;

export function drawChart(history, paths) {
  // A step that has barely begun has a rate that means little.
  const longest = Math.max(...history.map((step) => step.seconds));
  const steps = history.filter((step) => step.seconds >= longest / 2);
  if (!steps.some((step) => step.seen)) return show("chart", empty("No events in this window."));

  const line = (name, colour, width, count) => ({ name, colour, width, rates: steps.map((s) => count(s) / s.seconds) });
  const own = (step, name) => (Object.hasOwn(step.paths, name) ? step.paths[name] : 0);
  const lines = [
    line("input", "var(--muted)", 2.5, (step) => step.seen),
    line("kept", "var(--text)", 2.5, (step) => step.kept),
    ...(steps.some((step) => step.errors) ? [line("errors", "var(--bad)", 2.5, (step) => step.errors)] : []),
    ...paths.slice(0, MOST_PATHS).map((name, place) => line(name, colourOf(place), 1.3, (step) => own(step, name))),
  ];

  const powers = lines.flatMap((each) => each.rates).filter(Boolean).map(Math.log10);
  const low = Math.floor(Math.min(...powers) - 0.1), high = Math.ceil(Math.max(...powers) + 0.01);
  const starts = steps.map((step) => Date.parse(step.time)), start = starts[0];
  const end = starts.at(-1) + 1000 * steps.at(-1).seconds, width = byId("chart").clientWidth;
  const x = (time) => LEFT + ((width - LEFT - RIGHT) * (time - start)) / (end - start);
  const y = (power) => TOP + ((HEIGHT - TOP - BOTTOM) * (high - Math.max(power, low))) / (high - low);
  const middles = steps.map((step, i) => x(starts[i] + 500 * step.seconds));

  const grid = Array.from({ length: high - low + 1 }, (_, i) => low + i).map((power) => [
    svg("line", { x1: LEFT, x2: width - RIGHT, y1: y(power), y2: y(power) }),
    svg("text", { x: LEFT - 6, y: y(power) + 4, "text-anchor": "end" }, power === low ? "0" : short(10 ** power)),
  ]);
  const style = end - start > 2 * 864e5 ? { dateStyle: "medium" } : { timeStyle: end - start > 18e5 ? "short" : "medium" };
  const times = (width > 600 ? [0, 0.25, 0.5, 0.75, 1] : [0, 0.5, 1]).map((share) => {
    const time = start + share * (end - start), anchor = { 0: "start", 1: "end" }[share] ?? "middle";
    return svg("text", { x: x(time), y: HEIGHT - 4, "text-anchor": anchor }, new Date(time).toLocaleString([], style));
  });
  const curves = lines.map(({ rates, colour, width: thickness }) => {
    const levels = rates.map((rate) => y(Math.log10(rate)).toFixed(1));
    const points = [[x(start), levels[0]], ...middles.map((at, i) => [at.toFixed(1), levels[i]]), [x(end), levels.at(-1)]];
    return svg("polyline", { points: points.join(" "), "stroke-width": thickness, style: { stroke: colour } });
  });

  const legend = el("div", { class: "legend" }), cursor = svg("line", { class: "cursor", y1: TOP, y2: y(low) });
  const describe = (i, pointed) => {
    const entries = lines.map(({ name, colour, rates }) =>
      el("span", {}, swatch(colour), name, " ", el("b", {}, short(rates[i]))));
    legend.replaceChildren(...entries, el("small", {}, pointed ? moment(starts[i]) : "now"));
    for (const side of ["x1", "x2"]) cursor.setAttribute(side, pointed ? middles[i] : -1);
  };
  const nearest = (at) => middles.reduce((best, m, i) => (Math.abs(m - at) < Math.abs(middles[best] - at) ? i : best), 0);
  describe(steps.length - 1, false);
  const plot = svg("svg", {
    width, height: HEIGHT, role: "img", "aria-label": "Input and kept events a second",
    onpointermove: (event) => describe(nearest(event.clientX - plot.getBoundingClientRect().left), true),
    onpointerleave: () => describe(steps.length - 1, false),
  }, grid, times, curves.reverse(), cursor);
  show("chart", plot, legend);
}
