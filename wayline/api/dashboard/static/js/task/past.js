// The task's result and blackboard: now, or at whichever past event the slider is on.

import { get } from "../api.js";
import { h, paint } from "../dom.js";
import { count, duration } from "../format.js";
import { badge, button, fault, section, value } from "../parts.js";
import { stepLinks } from "./step.js";

export function pastPanel(view, path, choose, moved) {
  const slider = h("input", { type: "range", min: 1, "aria-label": "Event", oninput: () => slide(Number(slider.value)) });
  const [note, body] = [h(".row"), h(".stack")];
  let task, then, loading;
  const wanted = () => (view.query.at >= 1 && view.query.at < task.seq ? Math.floor(view.query.at) : undefined);

  function slide(seq) {
    view.remember({ at: seq < task.seq ? seq : "" });
    show(task).then(moved, view.report);
  }

  /** One request at a time, and then one more if the slider has moved on. */
  async function load() {
    while (wanted() !== then?.seq) then = wanted() && (await get(`${path}/past`, { seq: wanted() }));
  }

  async function show(current) {
    task = current;
    [slider.max, slider.value] = [task.seq, wanted() ?? task.seq];
    await (loading ??= load().finally(() => (loading = null)));
    const shown = then ?? task;
    paint(note, h("span.muted", `${then ? "After event" : "Now, at event"} ${count(shown.seq)} of ${count(task.seq)}`), then && button("Back to now", () => slide(task.seq), "small"));
    paint(body,
      then && h(".row", badge(then.status), h("strong", then.type.replaceAll("_", " ")), then.agent && `in ${then.agent}`,
        h("span.muted", `${duration(then.at - task.started)} after the start`, then.by && `, by ${then.by}`)),
      then?.open.count > 0 && section("Open steps", stepLinks(then.open, choose)),
      shown.result && section("Result", value(shown.result)),
      shown.error && (then || shown.error.step <= 0) && section("Error", fault(shown.error)),
      section("Blackboard", shown.state.length
        ? h("dl.board", shown.state.map(([name, held]) => [h("dt", name), h("dd", value(held))]))
        : h("p.muted", "Empty. Agents write to it through ", h("code", "ctx.state"), ".")),
      then && h("details", h("summary", "The event as it is on the log"), value(then.event)));
  }

  return { node: h("section.card.past", h("header", h("h2", "State"), note), h(".padded.stack", slider, body)), show, time: () => then?.at };
}
