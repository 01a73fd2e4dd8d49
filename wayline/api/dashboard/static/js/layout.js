// Places a directed graph in columns, from left to right.

export const [WIDTH, HEIGHT] = [148, 46];
const [COLUMN, ROW, LANE, MARGIN] = [204, 66, 26, 24];

/** Returns each node with its x and y, and each edge with its SVG path and the place of its label. */
export function layout(graph) {
  const nodes = new Map(graph.nodes.map((node) => [node.id, { ...node, out: [], from: [], rank: 0, size: ROW }]));
  const edges = graph.edges.map((edge) => ({ ...edge, tail: nodes.get(edge.source), head: nodes.get(edge.target) }));
  edges.sort((a, b) => a.source.localeCompare(b.source) || a.target.localeCompare(b.target));
  for (const edge of edges) edge.tail.out.push(edge);
  const order = ranked([...nodes.values()].sort((a, b) => a.agent - b.agent || a.id.localeCompare(b.id)));
  const columns = [];
  const place = (node) => ((columns[node.rank] ??= []).push(node), node);
  order.forEach(place);
  // An edge that skips columns, or goes back, gets a lane in each that it crosses, so that it passes no node.
  for (const edge of edges.filter(({ head, tail }) => head !== tail)) {
    const [first, last] = edge.back ? [edge.head.rank, edge.tail.rank] : [edge.tail.rank + 1, edge.head.rank - 1];
    let previous = edge.back ? edge.head : edge.tail;
    edge.lanes = [];
    for (let rank = first; rank <= last; rank++) edge.lanes.push((previous = place({ rank, from: [previous], size: LANE, back: edge.back })));
    if (!edge.back) edge.head.from.push(previous);
  }
  const height = arrange(columns);
  return { nodes: order, edges: edges.map(route), width: columns.length * COLUMN - (COLUMN - WIDTH) + 2 * MARGIN, height };
}

/** Marks the edges that close a loop, and ranks each node after all that lead to it along the others. */
function ranked(nodes) {
  const [order, seen, path] = [[], new Set(), new Set()];
  function visit(node) {
    if (seen.has(node)) return;
    seen.add(node), path.add(node);
    for (const edge of node.out.toReversed()) (edge.back = path.has(edge.head)) || visit(edge.head);
    path.delete(node), order.unshift(node);
  }
  nodes.forEach(visit);
  for (const node of order) for (const edge of node.out) if (!edge.back) edge.head.rank = Math.max(edge.head.rank, node.rank + 1);
  return order;
}

function arrange(columns) {
  const total = (column) => column.reduce((sum, node) => sum + node.size, 0);
  const height = Math.max(0, ...columns.map(total)) + 2 * MARGIN;
  columns.forEach((column, rank) => {
    const pull = (node) => node.from.reduce((sum, other) => sum + (other.y ?? 0), 0) / (node.from.length || 1);
    const sorted = column.map((node) => [pull(node) + (node.back ? 1 : 0), node]).sort((a, b) => a[0] - b[0]);
    let y = (height - total(column)) / 2;
    for (const [, node] of sorted) [node.x, node.y, y] = [MARGIN + rank * COLUMN, y + node.size / 2, y + node.size];
  });
  return height;
}

function route(edge) {
  const { tail, head, lanes } = edge;
  if (!lanes) {
    const [x, y] = [tail.x + WIDTH - 36, tail.y - HEIGHT / 2];
    return { ...edge, path: `M${x + 22},${y} c0,-20 -22,-20 -22,-1`, x: x - 14, y: y - 9 };
  }
  const bend = ([x0, y0], [x1, y1]) => `C${(x0 + x1) / 2},${y0} ${(x0 + x1) / 2},${y1} ${x1},${y1}`;
  if (edge.back) {
    const side = (node, lane) => node.y + (Math.sign(lane.y - node.y) * HEIGHT) / 2;
    const [first, last] = [lanes.at(-1), lanes[0]];
    const points = lanes.toReversed().flatMap((lane) => [[lane.x + WIDTH, lane.y], [lane.x, lane.y]]).slice(1, -1);
    const middle = points.slice(1).map((point, index) => bend(points[index], point)).join(" ");
    const [start, end] = [tail.x + WIDTH / 3, head.x + (2 * WIDTH) / 3];
    const path = `M${start},${side(tail, first)} Q${start},${first.y} ${points[0]} ${middle} Q${end},${last.y} ${end},${side(head, last)}`;
    return { ...edge, path, x: (points[0][0] + points[1][0]) / 2, y: (points[0][1] + points[1][1]) / 2 };
  }
  const points = [[tail.x + WIDTH, tail.y], ...lanes.flatMap((lane) => [[lane.x, lane.y], [lane.x + WIDTH, lane.y]]), [head.x - 1, head.y]];
  const path = `M${points[0]} ${points.slice(1).map((point, index) => bend(points[index], point)).join(" ")}`;
  return { ...edge, path, x: (points[0][0] + points[1][0]) / 2, y: (points[0][1] + points[1][1]) / 2 };
}
