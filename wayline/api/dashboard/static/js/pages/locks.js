// Locks and limits with their holders and waiters, and each recent deadlock as its cycle.

import { get, may, post } from "../api.js";
import { h, paint } from "../dom.js";
import { count, plural } from "../format.js";
import { dialog } from "../forms.js";
import { badge, button, card, empty, heading, table, taskLink, when } from "../parts.js";

const LISTED = 8;

export default async function (view) {
  const root = h(".page");

  function release(lock, party) {
    const fields = { name: JSON.stringify(lock.name), key: JSON.stringify(lock.key), fence: party.fence };
    const warning = h("p", `Step ${party.step} of ${party.task} loses its lease, and runs again.`);
    dialog(`Release ${lock.name}?`, "Yes, release", warning, () => post("/locks/release", fields).then(refresh));
  }

  function lockCard(lock) {
    const parties = [...lock.holders.slice(0, LISTED).map((party) => ({ ...party, holds: true })), ...lock.waiters.slice(0, LISTED)];
    const about = [lock.kind, lock.slots && plural(lock.slots, "slot"), lock.rate, `${count(lock.holders.length)} holding`, `${count(lock.waiting)} waiting`];
    return card([lock.name, lock.key != null && [" ", h("span.tag", lock.key)]], about.filter(Boolean).join(" · "), table([
      ["State", "status", (party) => (party.holds ? badge("running", "holds") : badge("waiting", "waits"))],
      ["Task", "task", (party) => taskLink(party.task, party.step)],
      ["Agent", "agent wide", (party) => party.agent],
      ["Worker", "where wide", (party) => party.worker ?? "–"],
      ["Since", "number wide", (party) => when(party.since)],
      ["", "number", (party) => party.holds && may("operate") && button("Release", () => release(lock, party), "small")],
    ], parties));
  }

  const refresh = await view.poll(async () => {
    const { locks, deadlocks } = await get("/locks");
    paint(root,
      heading("Locks", "Who holds each lock and limit, and who waits for it.", h("span.live", "Live")),
      locks.slice(0, 50).map(lockCard),
      locks.length > 50 && h("p.muted", `And ${count(locks.length - 50)} more. `, h("code", "wayline locks"), " lists them all."),
      !locks.length && h(".card", empty("Nothing is held", "Steps appear here while they use an ", h("code", "app.limit"), " or a ", h("code", "ctx.lock"), ".")),
      deadlocks.slice(0, 10).map((deadlock) => card("Deadlock, broken", when(deadlock.at), h(".deadlock", ring(deadlock.cycle), h("ol", deadlock.cycle.map(link))))));
  }, () => 2);
  return root;
}

function link(step, index, cycle) {
  const holder = ((index + 1) % cycle.length) + 1;
  return h("li", h("strong", step.agent), " in ", taskLink(step.task, step.step), " waited for ", h("code", step.waits_for), `, held by ${holder}. `,
    index === 0 && badge("failed", "stopped and retried"));
}

/** The steps on a circle, each with an arrow to the one that holds what it waits for. */
function ring(cycle) {
  const [radius, turn] = [52, (2 * Math.PI) / cycle.length];
  const size = Math.min(15, radius * turn * 0.25);
  const at = (angle) => [-radius * Math.cos(angle), -radius * Math.sin(angle)];
  const gap = (size + 4) / radius;
  return h("svg.graph", { viewBox: "-72 -72 144 144", width: 144, role: "img", "aria-label": `A cycle of ${plural(cycle.length, "step")}` },
    h("marker", { id: "tip", viewBox: "0 0 8 8", refX: 6, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" }, h("path", { d: "M0,0 L8,4 L0,8z" })),
    cycle.map((_, index) => {
      const [x, y] = at(index * turn);
      return h("g.stop", { class: index ? "" : "failed" },
        h("path.edge", { d: `M${at(index * turn + gap)} A${radius},${radius} 0 0 1 ${at((index + 1) * turn - gap)}`, "stroke-width": 1.5, "marker-end": "url(#tip)" }),
        h("circle", { cx: x, cy: y, r: size }),
        h("text", { x, y: y + 4 }, index + 1));
    }));
}
