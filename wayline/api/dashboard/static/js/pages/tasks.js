// The live list of tasks, with its filters and its actions on many at once.

import { get, may } from "../api.js";
import { h, paint } from "../dom.js";
import { count, duration, figure, plural, took } from "../format.js";
import { actOnAll, confirmCancel } from "../forms.js";
import { badge, button, empty, heading, table, taskHref, taskLink, when } from "../parts.js";
import { go } from "../view.js";

const STATUSES = ["", "running", "waiting", "failed", "completed", "cancelled"];
const PERIODS = [["", "Any time"], ["900", "Last 15 minutes"], ["3600", "Last hour"], ["86400", "Last day"], ["604800", "Last week"]];
const cancellable = (task) => !["completed", "cancelled"].includes(task.status);

export default async function (view) {
  const { query } = view;
  const [root, chosen] = [h(".page"), new Set()];
  let page;

  function draw() {
    const filtered = query.status || query.agent || query.last || query.search || query.cursor;
    paint(root,
      heading("Tasks", query.search ? `Ids that start with “${query.search}”, and that trace.` : "Newest first.",
        h("span.live", { class: chosen.size && "paused" }, chosen.size ? "Paused while tasks are selected" : "Live")),
      h("section.card.tasks",
        chosen.size ? actions() : filters(),
        page.tasks.length ? list() : filtered
          ? empty("No task matches", "Check the spelling, or ", h("a", { href: "/ui/tasks" }, "see all tasks"), ".")
          : empty("No tasks yet", h("a", { href: "/ui/submit" }, "Submit one here"), ", or run ", h("code", "wayline submit AGENT INPUT"), "."),
        (query.cursor || page.next) && h("footer.row",
          query.cursor && h("a.button", { href: view.href({ cursor: "" }) }, "Newest"),
          page.next && h("a.button", { href: view.href({ cursor: page.next }) }, "Older"))));
  }

  function filters() {
    const select = (name, title, options) => h("select", { name, "aria-label": title, onchange: (event) => go(view.href({ [name]: event.target.value, cursor: "" })) },
      options.map(([value, text]) => h("option", { value, selected: value === (query[name] ?? "") }, text)));
    const tab = (status) => h("a", { href: view.href({ status, cursor: "" }), "aria-current": status === (query.status ?? "") && "true" }, status || "all");
    const names = new Set([...agents.map((agent) => agent.name), query.agent].filter(Boolean));
    return h("header", { key: "filters" }, h(".tabs", STATUSES.map(tab)),
      h(".row", select("agent", "Agent", [["", "Any agent"], ...[...names].map((name) => [name, name])]), select("last", "Time", PERIODS)));
  }

  function actions() {
    const ids = (test) => page.tasks.filter((task) => chosen.has(task.id) && test(task)).map((task) => task.id);
    const [failed, open] = [ids((task) => task.status === "failed"), ids(cancellable)];
    const done = () => (chosen.clear(), draw(), refresh());
    return h("header", { key: "actions" }, h("strong", `${plural(chosen.size, "task")} selected`), h(".row",
      failed.length > 0 && button(`Retry ${failed.length}`, () => actOnAll("retry", failed).then(done), "primary"),
      open.length > 0 && button(`Cancel ${open.length}`, () => confirmCancel(open, done), "danger"),
      button("Clear", done)));
  }

  function list() {
    const tick = (label, tasks) => may("operate") && h("input", {
      type: "checkbox", "aria-label": label, checked: tasks.every((task) => chosen.has(task.id)),
      onchange: (event) => (tasks.forEach((task) => chosen[event.target.checked ? "add" : "delete"](task.id)), draw()),
    });
    const open = (task) => (event) => void (event.target.closest("a, .tick") || String(getSelection()) || go(taskHref(task.id)));
    return table([
      [tick("Select all", page.tasks), "tick", (task) => tick(`Select ${task.id}`, [task])],
      ["Task", "task", (task) => taskLink(task.id)],
      ["Status", "status", (task) => badge(task.status)],
      ["Agent", "agent wide", (task) => task.agent],
      ["Where", "where", (task) => h("span", { title: task.where }, task.where)],
      ["Steps", "number wide", (task) => count(task.summary.messages)],
      ["Cost", "number wide", (task) => figure(task.usage.cost || null)],
      ["Took", "number wide", (task) => duration(took(task))],
      ["Started", "number started wide", (task) => when(task.created_at)],
    ], page.tasks, (task) => ({ key: task.id, class: chosen.has(task.id) && "chosen", onclick: open(task) }));
  }

  let agents;
  const known = get("/ui/data/agents");
  const refresh = await view.poll(async () => {
    if (chosen.size) return;
    const [fresh, names] = await Promise.all([get("/ui/data/tasks", query), known]);
    if (!chosen.size) ([page, agents] = [fresh, names]), draw();
  }, () => 1.5);
  return root;
}
