// Draws who hands what to whom, with one box for each agent however many steps it took.

import { h } from "./dom.js";
import { clip, count } from "./format.js";
import { HEIGHT, layout } from "./layout.js";

/** `describe(node)` gives its {note, state}, and the `choose` function of one that can be chosen. */
export function graph(traffic, describe) {
  const { nodes, edges, width, height } = layout(traffic.nodes.map((node) => sized({ ...node, ...describe(node) })), traffic.edges);
  const most = Math.max(...edges.map((edge) => edge.count));
  const arrow = h("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse", orient: "auto" }, h("path", { d: "M0,0 L8,4 L0,8z" }));
  const css = { "max-width": `${width}px`, "min-width": `${width * 0.75}px` };
  return h(".scroll.graph", h("svg", { viewBox: `0 0 ${width} ${height}`, css, role: "group", "aria-label": "Who handed work to whom" },
    arrow,
    edges.map((edge) => h("path.edge", { d: edge.path, "marker-end": "url(#arrow)", "stroke-width": most > 1 ? 1 + edge.count / most : 1.25 })),
    edges.map((edge) => edge.count > 1 && h("text.count", { x: edge.x, y: edge.y + 4 }, count(edge.count))),
    nodes.map(box)));
}

/** Widths go in steps, so that a figure that changes seldom moves the boxes. */
function sized(node) {
  const label = clip(node.name, 24);
  return { ...node, label, width: Math.ceil(Math.max(label.length * 7.3 + 36, (node.note?.length ?? 0) * 5.5 + 22) / 8) * 8 };
}

function box({ note, state, choose, ...node }) {
  const onkeydown = (event) => void (["Enter", " "].includes(event.key) && (event.preventDefault(), choose()));
  const actions = choose && { tabindex: 0, role: "button", onclick: choose, onkeydown };
  return h("g.node", { class: `${state ?? ""} ${node.agent ? "" : "outside"}`, transform: `translate(${node.x},${node.y - HEIGHT / 2})`, ...actions },
    h("title", node.name),
    h("rect", { width: node.width, height: HEIGHT, rx: node.agent ? 7 : 14 }),
    h("circle", { cx: 15, cy: note ? 15 : 22, r: 3 }),
    h("text.name", { x: 24, y: note ? 19 : 26 }, node.label),
    h("text.note", { x: 12, y: 34 }, note));
}
