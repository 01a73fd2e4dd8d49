// Draws who hands what to whom, with one box for each agent however many steps it took.

import { h } from "./dom.js";
import { clip, count } from "./format.js";
import { HEIGHT, WIDTH, layout } from "./layout.js";

/** `describe(node)` gives its {note, state}, and the `choose` function of one that can be chosen. */
export function graph(traffic, describe) {
  const { nodes, edges, width, height } = layout(traffic);
  const most = Math.max(...edges.map((edge) => edge.count));
  const arrow = h("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse", orient: "auto" }, h("path", { d: "M0,0 L8,4 L0,8z" }));
  const css = { "max-width": `${width}px`, "min-width": `${width * 0.68}px` };
  return h(".scroll.graph", h("svg", { viewBox: `0 0 ${width} ${height}`, css, role: "group", "aria-label": "Who handed work to whom" },
    arrow,
    edges.map((edge) => h("path.edge", { d: edge.path, "marker-end": "url(#arrow)", "stroke-width": most > 1 ? 1 + edge.count / most : 1.25 })),
    edges.map((edge) => (edge.label || edge.count > 1) && h("text.count", { x: edge.x, y: edge.y + 4 }, edge.label ?? count(edge.count))),
    nodes.map((node) => box(node, describe(node)))));
}

function box(node, { note, state, choose }) {
  const onkeydown = (event) => void (event.key === "Enter" && choose());
  const actions = choose && { tabindex: 0, role: "button", onclick: choose, onkeydown };
  return h("g.node", { class: `${state ?? ""} ${node.agent ? "" : "outside"}`, transform: `translate(${node.x},${node.y - HEIGHT / 2})`, ...actions },
    h("title", node.name),
    h("rect", { width: WIDTH, height: HEIGHT, rx: node.agent ? 8 : HEIGHT / 2 }),
    h("circle", { cx: 17, cy: HEIGHT / 2, r: 4 }),
    h("text.name", { x: 29, y: note ? 20 : 27 }, clip(node.name, 16)),
    h("text.note", { x: 29, y: 35 }, clip(note ?? "", 21)));
}
