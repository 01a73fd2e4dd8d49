// Routes with their shares, and how each candidate compares with the agents that did the real work.

import { get } from "../api.js";
import { h, paint } from "../dom.js";
import { count, duration, figure, percent, plural } from "../format.js";
import { advice, badge, card, empty, heading, meter, section, table, taskLink, value, when } from "../parts.js";

export default async function (view) {
  const root = h(".page");
  await view.poll(async () => {
    const [applied, comparisons] = await Promise.all([get("/routes"), get("/ui/data/comparisons")]);
    paint(root,
      heading("Routes", applied.applied_at ? ["Applied ", when(applied.applied_at), applied.applied_by && ` by ${applied.applied_by}`, "."] : "Which agent gets the work that is handed to a name."),
      applied.routes.map((route) => routeCard(route, comparisons.filter((each) => each.route === route.name))),
      !applied.routes.length && h(".card", empty("No routes", "To split traffic or shadow a new agent, run ", h("code", "wayline routes apply routes.yaml"), ".")),
      applied.text && card("The file in force", "", h(".padded", h(".value", h("pre", applied.text)))));
  }, () => 5);
  return root;
}

function routeCard(route, comparisons) {
  const trials = [route.shadow && `shadowed by ${route.shadow}`, route.check && `checked against ${route.check}`].filter(Boolean).join(", ");
  return card(route.name, trials ? `${percent(route.sample)} ${trials}` : route.in_file ? "" : "A capability",
    table([
      ["Agent", "task", (target) => target.agent],
      ["Share", "share", (target) => [meter(target.share, "running"), " ", percent(target.share)]],
      ["Workers", "number", (target) => target.workers || badge("failed", "no live worker")],
    ], route.to),
    route.warnings.map((warning) => h("p.warning", advice(warning))),
    comparisons.map(comparison));
}

function comparison(each) {
  const title = `${each.candidate} agreed in ${count(each.agreed)} of ${plural(each.trials, "trial")}`;
  return h(".comparison",
    h(".row", h("h3", title), meter(each.agreed / (each.trials || 1), "completed"), h("span.muted", `${each.mode} · last day`, each.pending > 0 && ` · ${count(each.pending)} pending`)),
    table([
      ["", "", (side) => side.name],
      ["Errors", "number", (side) => count(side.errors)],
      ["Run p50", "number", (side) => duration(side.p50_seconds)],
      ["Run p95", "number", (side) => duration(side.p95_seconds)],
      ["Tokens a step", "number", (side) => figure(side.tokens)],
      ["Cost a step", "number", (side) => figure(side.cost)],
    ], [{ name: "Real work", ...each.real }, { name: each.candidate, ...each.tried }]),
    each.differences.map((difference, index) => h("details", { key: `${difference.task}/${difference.step}`, open: index === 0 },
      h("summary", "Differed in ", taskLink(difference.task, difference.step)),
      h(".thirds", section("Input", value(difference.input)), section(difference.agent, value(difference.real)), section(each.candidate, value(difference.tried))))));
}
