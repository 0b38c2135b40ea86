// The Kafka workers of a trigger. The panel is hidden on a service without Kafka.

import { badge, byId, code, el, empty, show, small, table, whole } from "./dom.js";

export function drawCluster({ cluster, trigger }) {
  const own = cluster.triggers[trigger.name];
  byId("cluster").parentNode.hidden = !own;
  if (!own) return;
  const lost = own.lost ? [`Up to ${whole(own.lost)} messages of kept events or counts were deleted before they were stored.`] : [];
  const misplaced = own.misplaced ? [`${whole(own.misplaced)} kept events were in another partition than their once_per key belongs in.`] : [];
  const status = (worker) =>
    !worker.ready ? [badge("not ready", "bad"), small(worker.fault)]
      : worker.menu === trigger.menu ? badge("ready", "good") : badge("on another menu");
  show("cluster",
    [...cluster.faults, ...lost, ...misplaced].map((fault) => el("p", { class: "alert" }, fault)),
    el("p", {}, `Messages waiting to be judged: ${whole(own.lag)}. Waiting to be stored: ${whole(own.uncollected)}. `,
      `Set aside in the dead-letter topic: ${whole(own.dead_letters)}.`),
    own.workers.length ? table(own.workers, [
      ["Worker", (worker) => worker.id], ["Status", status], ["Partitions", (worker) => worker.partitions.join(", ") || "none"],
    ]) : empty("No worker is running. Start one with ", code(`eventsieve consume ${trigger.name} --kafka ${cluster.broker}`)));
}
