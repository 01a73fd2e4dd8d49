// A form for a new task, made from its agent's schema.

import { get, may, post } from "../api.js";
import { h } from "../dom.js";
import { jsonField, labelled, schemaField } from "../fields.js";
import { form, freshId } from "../forms.js";
import { indent } from "../json.js";
import { button, empty, heading, taskHref } from "../parts.js";
import { go } from "../view.js";

export default async function (view) {
  const agents = await get("/ui/data/agents");
  const page = (...body) => h(".page.narrow", heading("New task", "The input is checked against the agent's schema."), body);
  if (!may("submit")) return page(h(".card", empty("This key cannot submit", "Sign out, and use a key with the role ", h("code", "submit"), ".")));
  if (!agents.length) return page(h(".card", empty("No agents yet", "Start a worker with ", h("code", "wayline worker app.py"), ", which publishes its agents.")));

  const select = h("select", { "aria-label": "Agent", onchange: choose },
    agents.map(({ name }) => h("option", { value: name, selected: name === view.query.agent }, name)));
  const [about, holder, fallback] = [h("small"), h(""), freshId()];
  const id = h("input", { maxlength: 200, autocomplete: "off", "aria-label": "Task id" });
  const asJson = button("Edit as JSON", () => use(jsonField("Input", indent(field.read() ?? "")), true), "quiet");
  let field;

  function use(made, raw) {
    [field, asJson.hidden] = [made, raw];
    holder.replaceChildren(field.node);
  }

  function choose(event) {
    const agent = agents[select.selectedIndex];
    about.textContent = agent.description;
    use(schemaField("Input", agent.schema), false);
    if (event) view.remember({ agent: agent.name });
  }

  async function send() {
    const task = await post("/tasks", { agent: JSON.stringify(select.value), input: field.read(), id: JSON.stringify(id.value.trim() || fallback) });
    go(taskHref(task.id));
  }

  choose();
  const body = [labelled("Agent", [select, about]), holder, labelled("Task id", id, "Optional. One is made up if you leave it out.")];
  return page(h(".card.padded", form("Submit", body, send, asJson)));
}
