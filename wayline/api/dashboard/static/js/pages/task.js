// One task: where it is and why, then its graph, its waterfall, the chosen step and its past.

import { get, now, taskPath } from "../api.js";
import { h, paint } from "../dom.js";
import { count, duration, unfinished } from "../format.js";
import { keep, question } from "../forms.js";
import { graph } from "../graph.js";
import { header } from "../task/header.js";
import { pastPanel } from "../task/past.js";
import { stepPanel } from "../task/step.js";
import { follow } from "../task/stream.js";
import { waterfall } from "../task/waterfall.js";

export default async function (view, id) {
  const path = `/ui/data${taskPath(id)}`;
  const [top, questions, map] = [h(".stack"), h(".stack"), h(".card.handoffs")];
  const bars = waterfall(choose, view.signal);
  const step = stepPanel(view, path, choose);
  const past = pastPanel(view, path, choose, () => drawBars());
  let task, refresh;

  const chosen = () => Number(view.query.step) || mostTelling(task);
  const drawBars = () => bars.show(task, chosen(), past.time());

  function choose(number) {
    view.remember({ step: number });
    drawBars();
    bars.reveal(number);
    step.show(task, chosen()).catch(view.report);
  }

  function describe(node) {
    const state = node.failed ? "failed" : node.open ? (node.agent ? "running" : "waiting") : node.steps ? "completed" : null;
    const note = node.steps ? [node.steps > 1 && `${count(node.steps)} ×`, node.p50 != null && duration(node.p50)].filter(Boolean).join(" ") : null;
    const own = () => task.rows.filter((row) => row.name === node.name);
    const next = () => choose((own().find((row) => row.step > chosen()) ?? own()[0]).step);
    return { state, note, choose: node.steps ? next : null };
  }

  refresh = await view.poll(async () => {
    task = await get(path);
    await Promise.all([step.show(task, chosen()), past.show(task)]);
    paint(top, header(task, path, () => refresh()));
    keep(questions, unfinished(task) ? task.questions : [], (asked) => String(asked.step),
      (asked) => h("section.card.asking", h("header", h("h2", `Step ${count(asked.step)} asks`)), question(id, asked, () => refresh())));
    paint(map, graph(task.traffic, describe));
    drawBars();
  }, () => ({ running: 1, completed: 60 })[task.status] ?? 5);

  follow(id, () => task, view.signal, { event: refresh, chunk: step.stream });
  const ticking = setInterval(() => task.status === "running" && now() - task.started < 600 && drawBars(), 100);
  view.signal.addEventListener("abort", () => clearInterval(ticking));
  requestAnimationFrame(() => bars.reveal(chosen()));
  return h(".page", top, questions, h(".split", map, bars.node, step.node, past.node));
}

/** Until someone chooses, show the step that explains the task's status. */
function mostTelling({ rows, error }) {
  const first = (test) => rows.find(test)?.step;
  return first((row) => row.step === error?.step) ?? first((row) => row.state === "running") ?? first((row) => row.closed == null) ?? rows.at(-1)?.step;
}
