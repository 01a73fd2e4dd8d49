// Steps against time. Only the rows in sight are in the DOM, so 10,000 cost the same as 20.

import { now } from "../api.js";
import { h, paint } from "../dom.js";
import { count, duration, epoch, unfinished } from "../format.js";
import { busySpans, timeScale } from "./scale.js";

const [ROW, IN_SIGHT, SPARE] = [28, 16, 6];
const LEGEND = [["queued", "Queued"], ["running", "Running"], ["settled", "Done"], ["failed", "Failed"], ["waiting", "Waiting"], ["fold", "Not to scale"]];

export function waterfall(choose, signal) {
  const [axis, sheet] = [h(".axis"), h(".sheet")];
  const port = h(".port", { tabindex: 0, role: "listbox", "aria-label": "Steps", css: { "max-height": `${ROW * (IN_SIGHT + 0.5)}px` } }, sheet);
  const legend = h(".legend", LEGEND.map(([kind, text]) => h("span", h("i.bar", { class: kind }), text)));
  let task, chosen, cursor, busy;

  function draw() {
    const end = Math.max((unfinished(task) ? now() : epoch(task.updated_at)) - task.started, 0.001);
    const scale = timeScale(busy, end);
    const first = Math.max(Math.floor(port.scrollTop / ROW) - SPARE, 0);
    const at = cursor == null ? null : cursor - task.started + 1e-4;
    sheet.style.height = `${task.rows.length * ROW}px`;
    port.setAttribute("aria-activedescendant", `step-${chosen}`);
    paint(axis, h("span", "Step"), h(".track", scale.ticks.map(([place, text]) => h("span", { css: { left: `${place}%` } }, text))), h("span.number", "Took"));
    legend.lastChild.hidden = !scale.folds.length;
    paint(sheet, task.rows.slice(first, first + IN_SIGHT + 2 * SPARE).map((row, index) => line(row, first + index, end, scale, at)));
  }

  function line(row, index, end, scale, at) {
    const spans = segments(row, end);
    const across = (from, to) => ({ left: `${scale.place(from)}%`, width: `${scale.place(to) - scale.place(from)}%` });
    const bar = ([kind, from, to]) => h("i.bar", { class: kind, title: `${kind}: ${duration(to - from)}`, css: across(from, to) });
    const fold = ([from, to]) => h("b.fold", { title: `${duration(to - from)} of waiting, not to scale`, css: across(from, to) });
    const lines = [scale.ticks.map(([place]) => h("b", { css: { left: `${place}%` } })), scale.folds.map(fold)];
    const props = {
      id: `step-${row.step}`, role: "option", "aria-selected": String(row.step === chosen), "aria-posinset": index + 1, "aria-setsize": task.rows.length,
      "aria-label": `Step ${row.step}, ${row.name}, ${row.state}`, class: at != null && row.opened > at && "later",
      css: { top: `${index * ROW}px`, "--depth": String(Math.min(row.depth ?? 0, 4)) }, onclick: () => choose(row.step),
    };
    return h(".line", props,
      h("span.label", h("i.dot", { class: row.state }), h("span", row.name), h("small", row.step), row.runs.length > 1 && h("small.tag", `×${count(row.runs.length)}`)),
      h(".track", lines, spans.map(bar), at != null && h("b.cursor", { css: { left: `${scale.place(at)}%` } })),
      h("span.number", duration((spans.at(-1)?.[2] ?? row.opened) - row.opened)));
  }

  function reveal(step) {
    const top = task.rows.findIndex((row) => row.step === step) * ROW;
    port.scrollTop = Math.min(Math.max(port.scrollTop, top + ROW - port.clientHeight), top);
  }

  port.addEventListener("scroll", draw, { signal });
  port.onkeydown = (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1, PageDown: IN_SIGHT, PageUp: -IN_SIGHT, End: Infinity, Home: -Infinity }[event.key];
    if (!move) return;
    event.preventDefault();
    const index = task.rows.findIndex((row) => row.step === chosen) + move;
    choose(task.rows[Math.min(Math.max(index, 0), task.rows.length - 1)].step);
  };
  const node = h("section.card.waterfall", h("header", h("h2", "Steps"), legend), axis, port);
  function show(current, step, time) {
    if (current !== task) busy = busySpans(current.rows);
    [task, chosen, cursor] = [current, step, time];
    draw();
  }

  return { node, reveal, show };
}

/** A step's life as [kind, from, to]. */
function segments(row, end) {
  const last = row.closed ?? end;
  if (row.waits) return [["waiting", row.opened, last]];
  const spans = [];
  let reached = row.opened;
  for (const [queued, started, ended, ending] of row.runs.slice(-50)) {
    spans.push(["delayed", reached, queued], ["queued", queued, started ?? ended]);
    if (started != null) spans.push([ending ?? "running", started, ended ?? last]);
    reached = ended ?? last;
  }
  if (!["done", "failed"].includes(row.state)) {
    const ready = Math.min(Math.max(row.ready, reached), last);
    spans.push(["delayed", reached, ready], ["queued", ready, last]);
  }
  return spans.filter(([kind, from, to]) => to > from || !["delayed", "queued"].includes(kind));
}
