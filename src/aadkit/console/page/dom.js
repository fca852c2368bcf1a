// All that reaches the page goes through here as text, never as markup.

export const one = (selector, within = document) => within.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];
export const percent = (share) => `${Math.round(100 * share)} %`;
export const count = (n, thing) => `${n} ${thing}${n === 1 ? "" : "s"}`;

const found = (target) => (typeof target === "string" ? one(target) : target);

// Unchanged text is left alone, so that a screen reader does not repeat it.
export function say(target, text) {
  const element = found(target);
  if (element.textContent !== text) element.textContent = text;
  element.hidden = !text;
  return element;
}

export function show(target, visible) {
  found(target).hidden = !visible;
}

export function set(target, attributes) {
  const element = found(target);
  for (const [name, value] of Object.entries(attributes)) {
    if (element.getAttribute(name) !== String(value)) element.setAttribute(name, value);
  }
  return element;
}

export function make(tag, attributes = {}, ...children) {
  const drawn = ["svg", "g", "rect", "text", "polyline"].includes(tag);
  const space = `http://www.w3.org/${drawn ? "2000/svg" : "1999/xhtml"}`;
  const element = set(document.createElementNS(space, tag), attributes);
  element.append(...children);
  return element;
}

// Builds a list anew only when its items change, which keeps the focus where it is.
export function fill(target, items, build) {
  const element = found(target);
  const key = JSON.stringify(items);
  if (element.filledWith !== key) element.replaceChildren(...items.map(build));
  element.filledWith = key;
  return element;
}

export const options = (select, pairs) =>
  fill(select, pairs, ([value, label]) => make("option", { value }, label));
