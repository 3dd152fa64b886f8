// Views describe elements with `h`, and `render` changes the document to match. Elements that stay are kept, and
// with them the focus and the selection. A string only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";
const rendered = new WeakMap(); // The description that each node was last drawn from.

/** `h("td.number", {title}, ...children)`. The attributes are optional. A `key` tells like siblings apart. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const hasAttributes = rest[0]?.constructor === Object;
  const { key, ...attributes } = hasAttributes ? rest.shift() : {};
  attributes.class = [...classes, attributes.class].filter(Boolean).join(" ") || null;
  return new Description(tag, `${selector} ${key}`, attributes, rest);
}

class Description {
  constructor(tag, identity, attributes, children) {
    Object.assign(this, { tag, identity, attributes, children });
  }
}

export function render(parent, children) {
  const wanted = [children].flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  const existing = Map.groupBy(parent.childNodes, (node) => identity(rendered.get(node)));
  const nodes = wanted.map((child) => existing.get(identity(child))?.shift() ?? create(parent, child));
  for (const node of [...existing.values()].flat()) node.remove();

  let next = parent.firstChild;
  nodes.forEach((node, index) => {
    if (node.contains(document.activeElement)) next = node; // Moving it would lose the focus, so the others move.
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update(node, wanted[index]);
  });
}

function identity(child) {
  if (child instanceof Description) return child.identity;
  return child === undefined ? "static" : "text";
}

function create(parent, child) {
  if (!(child instanceof Description)) return document.createTextNode("");
  return document.createElementNS(child.tag === "svg" ? SVG : parent.namespaceURI, child.tag);
}

function update(node, child) {
  const before = rendered.get(node);
  if (before === child) return;
  rendered.set(node, child);
  if (!(child instanceof Description)) {
    node.data = child;
    return;
  }
  for (const name in { ...before?.attributes, ...child.attributes }) {
    const value = child.attributes[name];
    if (value === before?.attributes[name]) continue;
    if (name.startsWith("on")) node[name] = value;
    else if (name === "value" && child.tag === "input")
      node.value === value || (node.value = value); // Keeps the caret.
    else if (name.startsWith("--"))
      node.style.setProperty(name, value ?? ""); // The policy forbids `style`.
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  render(node, child.children);
}

/** Asks main.js to draw the current view again. */
export function redraw() {
  dispatchEvent(new Event("redraw"));
}
