// Asks the service every two seconds while the page is in view, and shows the answers.

import { drawChart } from "./chart.js";
import { drawCluster } from "./cluster.js";
import { byId, el, show } from "./dom.js";
import { drawDrift, drawFlow, drawOverlaps, drawPaths, drawStages, drawSummary, pathsOf } from "./rates.js";
import { drawEvent, drawEvents, drawMenus, drawModels } from "./records.js";

const EVERY = 2000, SELDOM = 10000, PATIENCE = 30000;
const choice = new URLSearchParams(location.search), dialog = document.querySelector("dialog");
let turn = 0, timer, slow = {};

async function get(path, query = {}) {
  const token = sessionStorage.getItem("token");
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const response = await fetch(`v1/${path}?${given}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {}, cache: "no-store", signal: AbortSignal.timeout(PATIENCE),
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw Object.assign(new Error(problem.detail ?? response.statusText), { status: response.status });
}

const json = async (path, query) => (await get(path, query)).json();

function state(view, connection, tone) {
  if (view) {
    for (const id of ["login", "welcome"]) byId(id).hidden = view !== id;
    for (const node of [document.querySelector("main"), byId("trigger"), byId("window")]) node.hidden = view !== "main";
  }
  document.body.classList.toggle("stale", tone === "bad");
  Object.assign(byId("connection"), { textContent: connection, className: tone });
}

const complain = (error) => {
  show("event", el("p", { class: "alert" }, error.message));
  dialog.showModal();
};

const report = {
  address: (reference) => `v1/models/${reference}/report`,
  // A link cannot carry the token, so the report is then fetched and saved.
  open: (reference) => (click) => {
    if (!sessionStorage.getItem("token")) return;
    click.preventDefault();
    get(`models/${reference}/report`).then((response) => response.blob()).then((file) => {
      el("a", { href: URL.createObjectURL(file), download: `${reference}.html` }).click();
    }).catch(complain);
  },
};

const opener = (errors) => (seq) =>
  json(`triggers/${byId("trigger").value}/explain/${seq}`, { errors }).then((event) => {
    drawEvent(event);
    dialog.showModal();
  }).catch(complain);

async function all(requests) {
  return Object.fromEntries(await Promise.all(Object.entries(requests).map(async ([name, answer]) => [name, await answer])));
}

async function load(trigger) {
  const at = `triggers/${trigger.name}`, window = byId("window").value, key = `${at} ${trigger.menu}`;
  const fast = all({
    rates: json(`${at}/rates`, { window }),
    history: json(`${at}/rates/history`, { window, step: window === "60" && 2 }),
    cluster: slow.cluster?.broker !== null ? json("cluster") : slow.cluster,
    kept: json(`${at}/newest`, { limit: 6 }),
    errors: json(`${at}/newest`, { limit: 4, errors: true }),
  });
  const seldom = slow.key === key && Date.now() < slow.due ? slow : all({
    key, due: Date.now() + SELDOM,
    drift: json(`${at}/drift`), efficiency: json(`${at}/efficiency`), menus: json(`${at}/history`), models: json("models"),
    cards: Promise.all([...new Set(Object.values(trigger.models ?? {}))].map((reference) => json(`models/${reference}`))),
  });
  const answers = await Promise.all([fast, seldom]);
  slow = { ...answers[1], cluster: answers[0].cluster };
  return { trigger, ...answers[0], ...slow };
}

function draw(data) {
  const paths = pathsOf(data);
  drawSummary(data);
  drawChart(data.history, paths.map((path) => path.name));
  drawPaths(paths, data);
  drawCluster(data);
  drawFlow(paths);
  drawOverlaps(paths);
  drawDrift(data.drift);
  drawStages(data.rates);
  drawEvents("kept", data.kept, opener(false));
  drawEvents("errors", data.errors, opener(true));
  drawModels(data, report);
  drawMenus(data.menus);
}

async function refresh() {
  const mine = ++turn;
  clearTimeout(timer);
  if (document.hidden) return;
  let pause = EVERY;
  try {
    const triggers = await json("triggers");
    const trigger = triggers.find(({ name }) => name === choice.get("trigger")) ?? triggers[0];
    const data = trigger && (await load(trigger));
    if (mine !== turn) return;
    state(data ? "main" : "welcome", "live", "good");
    if (data) {
      show("trigger", triggers.map(({ name }) => el("option", {}, name)));
      byId("trigger").value = trigger.name;
      document.title = `${trigger.name} · eventsieve`;
      draw(data);
      pause *= Math.ceil(Object.keys(trigger.paths).length / 100); // The service works on each path for each answer.
    }
  } catch (error) {
    if (mine !== turn) return;
    if (error.status === 401 || (error.status === 403 && sessionStorage.getItem("token"))) {
      byId("refusal").textContent = !sessionStorage.getItem("token") ? "" : error.status === 401 ? "That token is wrong." : error.message;
      sessionStorage.removeItem("token");
      state("login", "", "");
      return byId("token").focus();
    }
    state(null, error.status ? error.message : "no answer; retrying", "bad");
    if (!error.status) console.warn(error);
  }
  timer = setTimeout(refresh, pause);
}

for (const id of ["trigger", "window"]) {
  byId(id).onchange = () => {
    choice.set(id, byId(id).value);
    history.replaceState(null, "", `?${choice}`);
    refresh();
  };
}
if ([...byId("window").options].some((option) => option.value === choice.get("window"))) byId("window").value = choice.get("window");
byId("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  byId("token").value = "";
  refresh();
};
byId("close").onclick = () => dialog.close();
byId("first-steps").textContent =
  `export EVENTSIEVE_URL=${location.origin}\neventsieve activate first menu.yaml\neventsieve send first events.parquet`;
byId("demo-steps").textContent = `eventsieve demo --url ${location.origin}`;
document.onvisibilitychange = refresh;
refresh();
