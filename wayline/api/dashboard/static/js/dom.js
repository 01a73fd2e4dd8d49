// Builds and updates the DOM. A string only ever becomes a text node or an attribute's value, never markup.

const SVG = new Set(["svg", "g", "path", "rect", "circle", "text", "title", "marker"]);
const given = new WeakMap();

/** h("a.small", {href}, "text", [more]). `css` sets properties through the CSSOM, which the page's policy allows. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag || "div");
  const props = children[0]?.constructor === Object ? { ...children.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  assign(node, props);
  node.append(...nodes(children));
  return node;
}

/** Make `parent` show `children`. Nodes that still fit stay, and with them focus, selection and scrolling. */
export function paint(parent, ...children) {
  const wanted = nodes(children);
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName || given.get(old)?.key !== given.get(node)?.key) old.replaceWith(node);
    else if (node.nodeType === Node.TEXT_NODE) old.data === node.data || (old.data = node.data);
    else {
      assign(old, given.get(node));
      paint(old, [...node.childNodes]);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function nodes(children) {
  const present = children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  return present.map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

function assign(node, props) {
  const before = given.get(node) ?? {};
  given.set(node, props);
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (name.startsWith("on") || name === "checked") node[name] = value ?? null;
    else if (name === "key" || value === before[name]) continue;
    else if (name === "css") for (const key in { ...before.css, ...value }) node.style.setProperty(key, value?.[key] ?? "");
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
}
