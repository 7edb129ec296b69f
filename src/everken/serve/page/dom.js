// Describing elements, and bringing the document into line with a description.

const PROPERTIES = new Set(["value", "checked", "muted", "selected", "srcObject"]);
const DRAWING = new Set(["svg", "line", "polyline", "circle", "text"]);

/**
 * Describe an element. Children that are null or false are left out.
 *
 * An element is reused only for a description with its `key`, or else with its position. So a
 * button under a new key is a new button, and a click begun on the old one does not reach it.
 * `mounted(element)` runs once the element is in the document.
 */
export function h(tag, props, ...children) {
  return { tag, props: props ?? {}, children: children.flat() };
}

export function render(root, children) {
  const [focused, refocus, created] = [document.activeElement, holdFocus(), []];
  patchChildren(root, children, created);
  if (focused && !focused.isConnected) refocus();
  for (const node of created) node.described.mounted?.(node);
}

/** Returns what gives the focus back: to its element or, if that has gone, to the nearest place. */
export function holdFocus() {
  const ancestors = [];
  for (let node = document.activeElement; node; node = node.parentElement) ancestors.push(node);
  const takesFocus = (node, place) => node.isConnected && (!place || node.hasAttribute("tabindex"));
  return () => ancestors.find(takesFocus)?.focus({ preventScroll: true });
}

function patchChildren(parent, children, created) {
  const before = parent.keyed ?? new Map();
  const after = new Map();
  children.forEach((child, position) => {
    if (child === null || child === undefined || child === false) return;
    const key = `${child.tag} ${child.props?.key ?? `#${position}`}`;
    let node = before.get(key);
    if (!child.tag) {
      node ??= document.createTextNode("");
      if (node.data !== String(child)) node.data = child;
    } else {
      if (!node) {
        node = DRAWING.has(child.tag)
          ? document.createElementNS("http://www.w3.org/2000/svg", child.tag)
          : document.createElement(child.tag);
        created.push(node);
      }
      patchProps(node, child.props);
      patchChildren(node, child.children, created);
    }
    after.set(key, node);
  });
  for (const [key, node] of before) if (!after.has(key)) node.remove();
  let next = parent.firstChild;
  for (const node of after.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  parent.keyed = after;
}

/** A handler that happened to return false would cancel its event. */
const ignoringResult = (handler) => (event) => {
  handler(event);
};

function patchProps(node, props) {
  const old = node.described ?? {};
  for (const name of Object.keys({ ...old, ...props })) {
    const value = props[name];
    if (value === old[name] || name === "key" || name === "mounted") continue;
    if (name === "style") Object.assign(node.style, value);
    else if (name.startsWith("on")) node[name] = value ? ignoringResult(value) : null;
    else if (PROPERTIES.has(name)) node[name] = value ?? null;
    else if (value === null || value === undefined) node.removeAttribute(name);
    else if (typeof value === "boolean" && !name.startsWith("aria-")) {
      node.toggleAttribute(name, value);
    } else node.setAttribute(name, value);
  }
  node.described = props;
}
