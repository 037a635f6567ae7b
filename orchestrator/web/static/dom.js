// Views are functions that describe elements; `redraw` makes the document match them, keeping focus and scroll.
// A string only ever becomes a text node or an attribute's value, which is what keeps an agent's words inert.

const SVG = "http://www.w3.org/2000/svg";

let draw = () => {};
let due = false;
const mounts = [];

/** `h("a.button", {href}, "text", [more])`. A child that is false, null or empty is left out. */
export function h(selector, ...children) {
  const props = children[0]?.constructor === Object && !children[0].selector ? children.shift() : {};
  return { selector, props, children };
}

export function mount(root, view) {
  draw = () => {
    due = false;
    patch(root, [view()]);
    for (const [mounted, node] of mounts.splice(0)) mounted(node);
  };
  for (const event of ["scroll", "resize", "hashchange"]) addEventListener(event, redraw, { passive: true });
  draw();
}

export function redraw() {
  if (!due) requestAnimationFrame(draw);
  due = true;
}

/** Where an element was at the last draw. A view that asks before it exists is drawn again. */
export function measure(id) {
  const box = document.getElementById(id)?.getBoundingClientRect();
  if (!box) redraw();
  return box ?? new DOMRect();
}

function* keyed(children, path = "") {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) yield* keyed(child, `${path}${index}.`);
    else if (child?.selector) yield [`${child.selector} ${path}${child.props.key ?? index}`, child];
    else if (child) yield [`${path}${index}`, String(child)];
  }
}

function patch(parent, children) {
  const unused = new Map([...parent.childNodes].map((node) => [node.key, node]));
  const nodes = [...keyed(children)].map(([key, view]) => {
    const node = unused.get(key) ?? Object.assign(create(parent, view), { key });
    unused.delete(key);
    if (view.selector) update(node, view);
    else if (node.data !== view) node.data = view;
    return node;
  });
  for (const node of unused.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create(parent, view) {
  if (!view.selector) return new Text();
  const [tag] = view.selector.split(".");
  const node = document.createElementNS(tag === "svg" ? SVG : parent.namespaceURI, tag);
  if (view.props.mounted) mounts.push([view.props.mounted, node]);
  return node;
}

function update(node, { selector, props: { key, mounted, style = {}, ...props }, children }) {
  props.class = [...selector.split(".").slice(1), props.class].filter(Boolean).join(" ") || null;
  const before = node.props ?? {};
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (value === before[name]) continue;
    if (name.startsWith("on")) node[name] = value;
    // A control that has been touched no longer follows these attributes. One in use is the user's.
    else if (name === "value" || name === "selected") node === document.activeElement || (node[name] = value);
    else if (value == null || (value === false && !name.startsWith("aria-"))) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  node.props = props;
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  patch(node, children);
}
