// The small pieces that pages share.

import { download, taskPath } from "./api.js";
import { h } from "./dom.js";
import { ago, bytes, moment } from "./format.js";
import { pieces, unescaped } from "./json.js";

export const taskHref = (id, step) => `/ui${taskPath(id)}${step ? `?step=${step}` : ""}`;
export const taskLink = (id, step) => h("a.id", { href: taskHref(id, step), title: id }, id);
export const advice = (message) => message.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
export const badge = (state, text = state) => h("span.badge", { class: state }, text);
export const when = (time) => h("time", { title: moment(time) }, ago(time));
export const heading = (title, note, ...tools) => h("header.heading", h("", h("h1", title), h("p.muted", note)), h(".row", tools));
export const card = (title, note, ...body) => h("section.card", h("header", h("h2", title), h("span.muted", note)), body);
export const empty = (title, ...next) => h(".empty", h("h2", title), h("p", next));
export const section = (title, ...body) => h("section.part", { key: title }, h("h3", title), body);
export const facts = (pairs) => h("dl.facts", pairs.filter(Boolean).map(([name, fact]) => h("", h("dt", name), h("dd", fact))));
export const meter = (share, kind) => h("span.meter", { class: kind }, h("i", { css: { width: `${Math.min(share, 1) * 100}%` } }));

/** Columns are [title, class, the cell of a row]. */
export function table(columns, rows, rowProps = () => ({})) {
  const head = h("tr", columns.map(([title, kind]) => h("th", { class: kind, scope: "col" }, title)));
  const line = (row) => h("tr", rowProps(row), columns.map(([, kind, cell]) => h("td", { class: kind }, cell(row))));
  return h(".scroll", h("table", h("thead", head), h("tbody", rows.map(line))));
}

/** A user's value as the server sent it: a string as prose, and anything else as indented JSON. */
export function value(shown) {
  const prose = shown.json[0] === '"' && shown.json !== '""';
  const body = prose ? JSON.parse(shown.json) : pieces(shown.json).map(piece);
  const whole = () => download(shown.whole, "value.json");
  return h(".value",
    h("pre", { class: prose && "prose" }, body, shown.whole && "…"),
    shown.whole && h("footer", `Cut short. The whole value is ${bytes(shown.bytes)}.`, button("Download", whole, "small")));
}

/** Code and prompts are unreadable with their line breaks escaped, so such a string is set off as a passage. */
function piece([kind, text]) {
  if (kind === "string" && unescaped(text).includes("\n")) return h("span.passage", unescaped(text));
  return kind ? h("span", { class: kind }, text) : text;
}

export function fault(error) {
  return h(".fault",
    h("p", h("strong", error.type), " ", h("span.tag", error.kind)),
    h("pre.prose", error.message),
    error.traceback && h("details", h("summary", "Traceback"), h("pre", error.traceback)));
}

let fading;
export function toast(text) {
  const node = document.getElementById("toast");
  node.textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => (node.textContent = ""), 8000);
}

/** It ignores clicks while its action runs, and says why the action failed. */
export function button(label, action, kind) {
  async function onclick({ currentTarget: node }) {
    if (node.ariaBusy) return;
    node.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toast(error.message);
    }
    node.ariaBusy = null;
  }
  return h("button", { type: "button", class: kind, key: label, onclick }, label);
}
