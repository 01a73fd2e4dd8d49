// Forms that send once and say why they were refused, and the dialogs that hold them.

import { may, post, taskPath } from "./api.js";
import { h } from "./dom.js";
import { schemaField } from "./fields.js";
import { plural } from "./format.js";
import { parse, stringify } from "./json.js";
import { section, toast, value } from "./parts.js";

export function form(label, body, send, ...otherButtons) {
  const refusal = h("p.refusal", { role: "alert" });
  const submit = h("button.primary", label);
  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaBusy) return;
    [submit.ariaBusy, refusal.textContent] = ["true", ""];
    await send().catch((error) => (refusal.textContent = error.message));
    submit.ariaBusy = null;
  }
  const onkeydown = (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && node.requestSubmit());
  const node = h("form.fields", { onsubmit, onkeydown }, body, refusal, h(".row", submit, otherButtons));
  return node;
}

export function dialog(title, label, body, send) {
  const close = h("button", { type: "button", onclick: () => node.close() }, "Close");
  const sendAndClose = () => send().then(() => node.close());
  const node = h("dialog", { "aria-label": title, onclose: () => node.remove() }, h("h2", title), form(label, body, sendAndClose, close));
  document.body.append(node);
  node.showModal();
}

/** The id is chosen before the first try, so that a form that is sent again starts nothing twice. */
export const freshId = () => Array.from(crypto.getRandomValues(new Uint8Array(10)), (byte) => byte.toString(16).padStart(2, "0")).join("");

export function question(task, asked, answered) {
  const field = schemaField("Answer", asked.schema);
  async function send() {
    await post(`${taskPath(task)}/steps/${asked.step}/answer`, { answer: field.read() });
    toast(`Answered step ${asked.step} of ${task}.`);
    answered();
  }
  return h(".question",
    asked.question && wording(asked.question),
    may("answer") ? form("Send answer", field.node, send) : h("p.muted", "To answer, use a key with the role answer."));
}

/** A question that is a small object reads better as headed passages than as JSON. */
function wording(shown) {
  const members = shown.json[0] === "{" && !shown.whole ? Object.entries(parse(shown.json)) : [];
  if (!members.length || members.length > 12) return value(shown);
  return h(".fields", members.map(([name, member]) => section(name, value({ json: stringify(member) }))));
}

/** Keep one node for each item. A node that stays is not touched, so that what was typed into it stays too. */
export function keep(parent, items, keyOf, make) {
  const wanted = new Map(items.map((item) => [keyOf(item), item]));
  for (const node of [...parent.children]) if (!wanted.delete(node.dataset.key)) node.remove();
  for (const [key, item] of wanted) parent.appendChild(make(item)).dataset.key = key;
}

/** Retry or cancel many tasks, a few at a time. One refusal does not stop the rest. */
export async function actOnAll(action, ids) {
  const [queue, refusals] = [[...ids], []];
  const work = async () => {
    while (queue.length) await post(`${taskPath(queue.pop())}/${action}`).catch((error) => refusals.push(error.message));
  };
  await Promise.all([work(), work(), work(), work()]);
  const done = `${action === "retry" ? "Retried" : "Cancelled"} ${plural(ids.length - refusals.length, "task")}.`;
  toast(refusals.length ? `${done} ${refusals.length} refused: ${refusals[0]}` : done);
}

export function confirmCancel(ids, done) {
  const warning = h("p", "Running steps are told to stop. A cancelled task can be forked, but not resumed.");
  const title = ids.length === 1 ? `Cancel ${ids[0]}?` : `Cancel ${plural(ids.length, "task")}?`;
  dialog(title, "Yes, cancel", warning, () => actOnAll("cancel", ids).then(done));
}
