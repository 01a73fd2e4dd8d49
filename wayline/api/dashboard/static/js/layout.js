// Places a directed graph in columns, from left to right.

export const HEIGHT = 44;
const [GAP, ROW, LANE, MARGIN] = [36, 58, 20, 16];

/** Nodes come with a `width`, and get an x and a y. Each edge gets an SVG path, and the x and y of its label. */
export function layout(given, links) {
  const nodes = new Map(given.map((node) => [node.id, { ...node, out: [], from: [], rank: 0, size: ROW }]));
  const edges = links.map((edge) => ({ ...edge, tail: nodes.get(edge.source), head: nodes.get(edge.target), lanes: [] }));
  edges.sort((a, b) => a.source.localeCompare(b.source) || a.target.localeCompare(b.target));
  for (const edge of edges) edge.tail.out.push(edge);
  const order = ranked([...nodes.values()].sort((a, b) => Boolean(a.steps) - Boolean(b.steps) || a.id.localeCompare(b.id)));
  const columns = [];
  const place = (node) => (columns[node.rank] ??= []).push(node);
  order.forEach(place);
  // An edge that skips columns gets a lane in each, so that it passes no node.
  for (const { head, tail, lanes } of edges.filter((edge) => !edge.back)) {
    for (let rank = tail.rank + 1; rank < head.rank; rank++) lanes.push({ rank, from: [lanes.at(-1) ?? tail], size: LANE, width: 0 });
    lanes.forEach(place);
    head.from.push(lanes.at(-1) ?? tail);
  }
  for (const edge of edges) if (edge.head === edge.tail) edge.head.size += LANE;
  const width = arrange(columns);
  const floors = columns.map((column) => Math.max(...column.map((node) => node.y + node.size / 2)));
  const routed = edges.map((edge) => ({ ...edge, ...(edge.head === edge.tail ? loop(edge.head) : edge.back ? backward(edge, floors) : forward(edge)) }));
  return { nodes: order, edges: routed, width, height: Math.max(...floors) + MARGIN };
}

/** Marks the edges that close a loop, and ranks each node after all that lead to it along the others. */
function ranked(nodes) {
  const [order, seen, path] = [[], new Set(), new Set()];
  function visit(node) {
    if (seen.has(node)) return;
    seen.add(node);
    path.add(node);
    for (const edge of node.out.toReversed()) {
      edge.back = path.has(edge.head);
      visit(edge.head);
    }
    path.delete(node);
    order.unshift(node);
  }
  nodes.forEach(visit);
  for (const node of order) for (const edge of node.out) if (!edge.back) edge.head.rank = Math.max(edge.head.rank, node.rank + 1);
  return order;
}

/** Each column is centred, and ordered by the height of what leads to its nodes. Returns the width. */
function arrange(columns) {
  const total = (column) => column.reduce((sum, node) => sum + node.size, 0);
  const pull = (node) => node.from.reduce((sum, other) => sum + other.y, 0) / (node.from.length || 1);
  const tallest = Math.max(...columns.map(total));
  let x = MARGIN;
  columns.forEach((column, rank) => {
    const width = Math.max(...column.map((node) => node.width));
    let y = MARGIN + (tallest - total(column)) / 2;
    for (const node of column.sort((a, b) => pull(a) - pull(b))) {
      Object.assign(node, { x, y: y + node.size / 2, width });
      y += node.size;
    }
    // Edges that fan out or in need more room to bend.
    x += width + (columns[rank + 1]?.length + column.length > 2 ? 1.7 * GAP : GAP);
  });
  return x - GAP + MARGIN;
}

function forward({ tail, head, lanes }) {
  const points = [[tail.x + tail.width, tail.y], ...lanes.flatMap((lane) => [[lane.x, lane.y], [lane.x + lane.width, lane.y]]), [head.x - 7, head.y]];
  const bend = ([x0, y0], [x1, y1]) => `C${(x0 + x1) / 2},${y0} ${(x0 + x1) / 2},${y1} ${x1},${y1}`;
  const path = `M${points[0]} ${points.slice(1).map((point, index) => bend(points[index], point)).join(" ")} h6`;
  return { path, x: (points[0][0] + points[1][0]) / 2, y: (points[0][1] + points[1][1]) / 2 };
}

/** It goes out to the right, under every column between and in from the left. That lowers those columns' floors. */
function backward({ tail, head }, floors) {
  const y = Math.max(...floors.slice(head.rank, tail.rank + 1)) + 10;
  floors.fill(y + 4, head.rank, tail.rank + 1);
  const [right, left] = [tail.x + tail.width, head.x];
  const path = `M${right},${tail.y + 12} h4 q8,0 8,8 V${y - 8} q0,8 -8,8 H${left - 8} q-8,0 -8,-8 V${head.y + 20} q0,-8 8,-8 h7`;
  return { path, x: (right + left) / 2, y };
}

function loop(node) {
  const [x, y] = [node.x + node.width - 36, node.y - HEIGHT / 2];
  return { path: `M${x + 22},${y} c0,-20 -22,-20 -22,-6 v5`, x: x - 16, y: y - 9 };
}
