// The top of a task's page: the sentence that says where it is, its figures, and what can be done to it.

import { address, download, may, post, taskPath } from "../api.js";
import { h } from "../dom.js";
import { jsonField, schemaField } from "../fields.js";
import { count, duration, figure, took, unfinished } from "../format.js";
import { confirmCancel, dialog, freshId } from "../forms.js";
import { badge, button, facts, taskLink, toast, when } from "../parts.js";

export function header(task, path, changed) {
  const { usage, budget, summary, origin } = task;
  const outOf = (spent, limit) => (limit == null ? spent : `${spent} of ${count(limit)}`);
  return [
    h("header.heading",
      h(".stack.tight", h(".row", badge(task.status), h("span.id.whole", task.id)), sentence(task.where)),
      h(".row", actions(task, changed), button("Download events", () => download(`${path}/events`, `${task.id}.jsonl`)))),
    facts([
      ["Agent", h("a", { href: address("/ui/tasks", { agent: task.agent }) }, task.agent)],
      ["Started", when(task.created_at)],
      [unfinished(task) ? "So far" : "Took", duration(took(task))],
      ["Steps", count(summary.messages)],
      summary.running_seconds && ["Time queued", duration(summary.queued_seconds)],
      summary.running_seconds && ["Time running", duration(summary.running_seconds)],
      (usage.tokens || budget?.tokens != null) && ["Tokens", outOf(count(usage.tokens), budget?.tokens)],
      (usage.cost || budget?.cost != null) && ["Cost", outOf(figure(usage.cost), budget?.cost)],
      task.trace_id && ["Trace", h("a.id", { href: address("/ui/tasks", { search: task.trace_id }) }, task.trace_id)],
      origin && [origin.step ? "Forked from" : "Started by", taskLink(origin.task, origin.step)],
      task.forks.length && ["Forks", h(".row", task.forks.slice(0, 5).map((id) => taskLink(id)))],
    ]),
  ];
}

/** What follows the colon is an agent's own words, which may run to lines. */
function sentence(where) {
  const [place, words] = where.split(/(?<=:)(.*)/s);
  return h("h1.where", place, words && h("span", { class: words.length > 70 && "long" }, words));
}

function actions(task, changed) {
  const failed = task.status === "failed";
  const changeable = (failed || unfinished(task)) && may("operate");
  return [
    failed && may("operate") && button("Retry", () => post(`${taskPath(task.id)}/retry`).then(changed), "primary"),
    unfinished(task) && may("answer") && button("Send message", () => sendMessage(task.id, changed)),
    changeable && task.budget && button("Set budget", () => setBudget(task.id, changed)),
    changeable && button("Cancel", () => confirmCancel([task.id], changed), "danger"),
  ];
}

function setBudget(id, changed) {
  const [tokens, cost] = [["Tokens", "integer"], ["Cost", "number"]].map(([name, type]) => schemaField(name, JSON.stringify({ anyOf: [{ type }, { type: "null" }] })));
  const body = [h("p.muted", "These replace the task's budget. A limit that you leave empty is lifted."), tokens.node, cost.node];
  dialog("Set the budget", "Set", body, async () => changed(await post(`${taskPath(id)}/budget`, { tokens: tokens.read(), cost: cost.read() }, "PUT")));
}

function sendMessage(id, changed) {
  const [field, messageId] = [jsonField("Message", '""', "JSON. It is kept until a step returns receive()."), freshId()];
  dialog("Send a message", "Send", field.node, async () => {
    await post(`${taskPath(id)}/messages`, { body: field.read(), id: JSON.stringify(messageId) });
    toast("The message was sent.");
    changed();
  });
}
