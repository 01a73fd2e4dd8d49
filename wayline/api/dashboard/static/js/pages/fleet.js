// The pipeline's map as recent traffic has drawn it, with its agents and workers.

import { address, get } from "../api.js";
import { h, paint } from "../dom.js";
import { count, duration, epoch, percent, plural } from "../format.js";
import { graph } from "../graph.js";
import { badge, card, empty, heading, meter, table, when } from "../parts.js";

const [RATE_SECONDS, BACKED_UP_SECONDS] = [60, 10];
const WORST_FIRST = ["failed", "waiting", "completed", "cancelled"];

export default async function (view) {
  const [root, readings] = [h(".page"), new Map()];
  let agents, workers, sample, breakers;

  function draw() {
    const seen = new Map(sample.traffic.nodes.map((node) => [node.id, node]));
    const rows = agents.map((agent) => ({ ...agent, seen: seen.get(agent.name), rate: rate(agent.name, workers, readings), health: health(agent, seen.get(agent.name), breakers) }));
    rows.sort((a, b) => WORST_FIRST.indexOf(a.health[0]) - WORST_FIRST.indexOf(b.health[0]) || !a.seen - !b.seen);
    const describe = (node) => {
      const row = rows.find(({ name }) => name === node.id);
      if (!row) return { state: node.open ? "waiting" : null, note: node.open ? `${count(node.open)} waiting` : null };
      const [state, trouble] = row.health;
      return { state, note: state === "completed" ? `${count(row.rate)}/min · ${duration(node.p50)}` : trouble };
    };
    paint(root,
      heading("Fleet", `${plural(agents.length, "agent")} on ${plural(workers.length, "live worker")}.`, h("span.live", "Live")),
      card("Map", sample.tasks > 0 && `Handoffs in ${plural(sample.tasks, "recent task")}`,
        sample.tasks ? graph(sample.traffic, describe) : empty("No traffic yet", h("a", { href: "/ui/submit" }, "Submit a task"), ", and its path is drawn here.")),
      card("Agents", rows.length > 0 && "Times and errors are from the same tasks",
        rows.length ? agentTable(rows) : empty("No agents yet", "A worker publishes its agents when it starts.")),
      card("Workers", "", workers.length ? workerTable(workers) : empty("No live worker", "Start one with ", h("code", "wayline worker app.py"), ".")));
  }

  await view.poll(async () => {
    [{ agents }, { workers }, sample, { breakers }] = await Promise.all(["/agents", "/workers", "/ui/data/traffic", "/locks"].map((path) => get(path)));
    for (const worker of workers) {
      const kept = readings.get(worker.id) ?? [{ seen_at: worker.started_at, agents: {} }];
      kept.push(worker);
      while (epoch(worker.seen_at) - epoch(kept[1].seen_at) >= (kept[0].id ? RATE_SECONDS : 5)) kept.shift();
      readings.set(worker.id, kept);
    }
    draw();
  }, () => 3);
  return root;
}

/** Steps started a minute, from the workers' own counters: since each started, until this page has seen them move. */
function rate(agent, workers, readings) {
  const claimed = (reading) => (Object.hasOwn(reading.agents, agent) ? reading.agents[agent].claimed : 0);
  const total = workers.reduce((sum, worker) => {
    const [first] = readings.get(worker.id);
    return sum + (60 * (claimed(worker) - claimed(first))) / Math.max(epoch(worker.seen_at) - epoch(first.seen_at), 1);
  }, 0);
  return total.toFixed(total < 10 ? 1 : 0);
}

function health(agent, seen, breakers) {
  const breaker = breakers.find((each) => each.agent === agent.name);
  if (breaker) return ["failed", `breaker ${breaker.state}`, breaker.cause];
  if (!agent.workers.length) return [agent.queued ? "failed" : "cancelled", "no live worker"];
  if (seen?.errors > seen?.attempts / 2) return ["failed", "mostly failing"];
  return agent.oldest_queued_seconds > BACKED_UP_SECONDS ? ["waiting", "backed up"] : ["completed", "healthy"];
}

function agentTable(rows) {
  return table([
    ["Agent", "", (row) => h("a", { href: address("/ui/submit", { agent: row.name }), title: row.description }, row.name)],
    ["State", "", ({ health: [state, text, cause] }) => [badge(state, text), cause && h("small.because", { title: cause }, cause)]],
    ["Workers", "number wide", (row) => row.workers.length],
    ["Running", "number wide", (row) => [`${count(row.running)} / ${count(row.concurrency)} `, meter(row.running / (row.concurrency || 1), "running")]],
    ["Queued", "number", (row) => [count(row.queued), row.queued > 0 && h("span.muted", ` · ${duration(row.oldest_queued_seconds)}`)]],
    ["Lag", "number", (row) => (row.lag == null ? "–" : count(row.lag))],
    ["Steps/min", "number", (row) => count(row.rate)],
    ["Run p50", "number", (row) => duration(row.seen?.p50)],
    ["Run p95", "number", (row) => duration(row.seen?.p95)],
    ["Queue p95", "number", (row) => duration(row.seen?.queued_p95)],
    ["Errors", "number", ({ seen }) => (seen?.errors ? h("span.bad", percent(seen.errors / seen.attempts)) : "–")],
  ], rows);
}

function workerTable(workers) {
  const sum = (name) => (worker) => count(Object.values(worker.agents).reduce((total, load) => total + load[name], 0));
  return table([
    ["Worker", "", (worker) => h("span.id", worker.id)],
    ["Agents", "where", (worker) => h("span", Object.keys(worker.agents).join(", "))],
    ["Running", "number", sum("running")],
    ["Claimed", "number", sum("claimed")],
    ["Rescued", "number", sum("rescued")],
    ["Started", "number", (worker) => when(worker.started_at)],
    ["Seen", "number wide", (worker) => when(worker.seen_at)],
  ], workers);
}
