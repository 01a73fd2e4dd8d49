// The chosen step: what it was given, what it streams, what it made and how each attempt went.

import { get, may, post, taskPath } from "../api.js";
import { h, paint } from "../dom.js";
import { jsonField } from "../fields.js";
import { count, duration, figure, plural } from "../format.js";
import { dialog, freshId } from "../forms.js";
import { indent, stringify } from "../json.js";
import { badge, button, empty, facts, fault, section, taskHref, value } from "../parts.js";
import { go } from "../view.js";

const [STREAMED_CHARACTERS, STREAMED_STEPS] = [20_000, 200];

export function stepLinks({ count: total, first }, choose) {
  return h(".row", first.map(([step, name]) => button(`${name} ${step}`, () => choose(step), "small")),
    total > first.length && h("span.muted", `and ${count(total - first.length)} more`));
}

export function stepPanel(view, path, choose) {
  const [node, streams] = [h("aside.card.step", { "aria-label": "The chosen step" }), new Map()];
  let task, row, step, wanted, frame;

  async function show(current, number) {
    const found = current.rows.find((each) => each.step === number);
    wanted = number;
    if (!found) return (step = null), paint(node, empty("No such step", "Choose one in the waterfall."));
    const fresh = step?.step === number && task.seq === current.seq ? step : await get(`${path}/steps/${number}`);
    if (wanted === number) ([task, row, step] = [current, found, fresh]), draw();
  }

  function stream(chunk) {
    const [number, run] = [Number(stringify(chunk.step)), stringify(chunk.run)];
    const before = streams.get(number);
    const text = typeof chunk.chunk === "string" ? chunk.chunk : `${stringify(chunk.chunk)}\n`;
    const index = Number(stringify(chunk.index));
    if (before?.run === run && index <= before.index) return;
    streams.set(number, { run, index, text: ((before?.run === run ? before.text : "") + text).slice(-STREAMED_CHARACTERS) });
    if (streams.size > STREAMED_STEPS) streams.delete([...streams.keys()].find((other) => other !== wanted));
    if (number === step?.step) frame ??= requestAnimationFrame(() => ((frame = null), step && draw()));
  }

  function draw() {
    const streamed = row.state !== "done" && streams.get(step.step)?.text;
    const error = row.state !== "done" && step.attempts.findLast((attempt) => attempt.error)?.error;
    paint(node,
      h("header", h(".row", h("h2", step.receiver), h("span.muted", `step ${step.step}`), badge(row.state)),
        step.agent && may("operate") && button("Fork from here", () => fork(task.id, step), "small")),
      h(".padded.stack", { key: step.step },
        step.attempts.some((attempt) => attempt.ending) && facts([
          ["Queued", duration(step.queued_seconds)], ["Ran", duration(step.running_seconds)],
          step.usage.tokens && ["Tokens", count(step.usage.tokens)], step.usage.cost && ["Cost", figure(step.usage.cost)],
        ]),
        error && section("Error", fault(error)),
        streamed && section("Streaming", h(".value.streaming", h("pre.prose", streamed))),
        step.input && section(step.agent ? "Input" : "Question", value(step.input)),
        step.kept && section("Kept", value(step.kept)),
        step.output && section(step.agent ? "Output" : "Received", value(step.output)),
        step.attempts.length > 0 && section("Attempts",
          step.earlier_attempts > 0 && h("p.muted", `${count(step.earlier_attempts)} earlier ones are in the events.`), step.attempts.map(attempt)),
        step.after.count > 0 && section("Came from", stepLinks(step.after, choose)),
        step.sent.count > 0 && section("Handed to", stepLinks(step.sent, choose))));
  }

  return { node, show, stream };
}

function attempt(run) {
  const spent = (usage) => [usage?.tokens && plural(usage.tokens, "token"), usage?.cost && `cost ${figure(usage.cost)}`].filter(Boolean).join(" · ");
  return h(".attempt",
    h(".row", h("strong", run.number), badge(run.ending ?? "running"), h("span.muted.grow", run.worker), run.ended_at && run.started_at && duration(run.ended_at - run.started_at)),
    run.error ? h("details", h("summary", `${run.error.type}: ${run.error.message}`), fault(run.error)) : run.note && h("p.muted", run.note),
    run.calls.map((call) => h("details", h("summary", "Call ", h("code", call.name), " ", h("span.muted", spent(call.usage))), call.value && value(call.value))),
    run.later_calls > 0 && h("p.muted", `${plural(run.later_calls, "more call")} in the events.`));
}

function fork(id, step) {
  const hint = step.input.whole ? "JSON. The input is too large to edit here: leave this empty to keep it." : "JSON. Change it, or leave it as it is.";
  const start = step.input.whole ? "" : indent(step.input.json);
  const [field, made] = [jsonField("Input", start, hint), freshId()];
  const about = h("p.muted", "A new task starts at this step, with the blackboard that it had then. This task stays as it is.");
  dialog(`Fork from ${step.agent}, step ${step.step}`, "Fork", [about, field.node], async () => {
    const input = field.read();
    await post(`${taskPath(id)}/fork`, { step: step.step, input: input === start ? null : input, id: JSON.stringify(made) });
    go(taskHref(made));
  });
}
