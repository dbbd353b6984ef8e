// Strings only ever enter the page as text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// Leaves unchanged content alone, so that focus stays and screen readers do not repeat it.
export function fill(parent, children) {
  const nodes = children.map((child) => (typeof child === "string" ? new Text(child) : child));
  const old = parent.childNodes;
  if (old.length !== nodes.length || nodes.some((node, index) => !node.isEqualNode(old[index]))) {
    parent.replaceChildren(...nodes);
  }
}

export const say = (parent, text) => fill(parent, text ? [text] : []);
export const list = (parent, lines) => fill(parent, lines.map((line) => element("li", "", line)));
export const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

export function showReadings(parent, readings) {
  const row = ({ name, value, unit, tone }) =>
    element("div", "", element("dt", "", name),
      element("dd", tone, value, ...(unit ? [" ", element("small", "", unit)] : [])));
  fill(parent, readings.map(row));
}

export const isTyping = (event) => event.target.matches?.("input:not([type=range]), textarea, select");

export function link(text, href) {
  const made = element("a", "", text);
  made.setAttribute("href", href);
  return made;
}

export const isPressed = (id) => byId(id).getAttribute("aria-pressed") === "true";

// The picture that was there stays until this one is ready.
export function showPicture(image, blob) {
  URL.revokeObjectURL(image.src);
  if (blob) image.src = URL.createObjectURL(blob);
  else image.removeAttribute("src");
}
