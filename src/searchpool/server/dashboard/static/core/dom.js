// Building elements and bringing them up to date. A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown", "onpaste", "onclose", "oncancel"];

/** An HTML element. `style` is an object, and an attribute that is false or missing is left out. */
export function h(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS(SVG, tag), attributes, children);
}

/** Make `parent` hold `children`, keeping the nodes that it can, and so focus and what was typed. */
export function patch(parent, ...children) {
  patchChildren(parent, nodes(children));
}

function fill(element, attributes = {}, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (HANDLERS.includes(name)) element[name] = value;
    else if (name === "style") Object.entries(value).forEach((rule) => element.style.setProperty(...rule));
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

// What is absent keeps its place as empty text, so that its siblings are not taken for each other.
function nodes(children) {
  return children.flat(Infinity).map((child) => (child instanceof Node ? child : new Text(child || child === 0 ? child : "")));
}

function patchChildren(parent, wanted) {
  wanted.forEach((next, index) => {
    const node = parent.childNodes[index];
    if (!node) parent.append(next);
    else if (node.nodeName !== next.nodeName || node.id !== next.id) node.replaceWith(next);
    else if (node instanceof Element) patchElement(node, next);
    else if (node.data !== next.data) node.data = next.data;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patchElement(element, next) {
  for (const name of element.getAttributeNames()) {
    // Whether a dialog or a disclosure is open is the user's doing.
    if (name !== "open" && !next.hasAttribute(name)) element.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (element.getAttribute(name) === value) continue;
    // A strict content security policy refuses the attribute, but not the property.
    if (name === "style") element.style.cssText = value;
    else element.setAttribute(name, value);
  }
  for (const name of HANDLERS) element[name] = next[name];
  const { checked, value } = next;
  patchChildren(element, [...next.childNodes]);
  if (element.type === "checkbox") element.checked = checked;
  const beingTypedIn = element.localName === "input" && element.matches(":focus");
  const followsState = element.matches("select, input[value]") && !beingTypedIn;
  if (followsState && element.value !== value) element.value = value;
}
