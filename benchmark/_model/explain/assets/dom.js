// Users' text only ever becomes text nodes.
export const element = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

// A double-click is one action: its second click would land on the next question's button.
export function onSingleClick(button, action) {
  button.addEventListener("click", (event) => event.detail > 1 || action());
  return button;
}

export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
