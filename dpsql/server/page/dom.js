// Elements are made here and never parsed from markup, so a string can only become text.

const SVG = "http://www.w3.org/2000/svg";

export const byId = (id) => document.getElementById(id);

export function html(tag, attributes, ...children) {
  return built(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return built(document.createElementNS(SVG, tag), attributes, children);
}

export function button(label, press, attributes = {}) {
  const made = html("button", { type: "button", ...attributes }, label);
  made.addEventListener("click", press);
  return made;
}

/** Replace the children. They may be nested in lists; null, false and "" stand for none. */
export function fill(parent, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child) fragment.append(child);
  parent.replaceChildren(fragment);
  return parent;
}

/** Call `draw` whenever the element's width changes. */
export function onWidth(element, draw) {
  let width = element.clientWidth;
  new ResizeObserver(() => {
    if (width === element.clientWidth) return;
    width = element.clientWidth;
    requestAnimationFrame(() => draw()); // drawing changes the height, which is observed too
  }).observe(element);
}

function built(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}
