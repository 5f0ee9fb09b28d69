// Text from a model reaches the document as text nodes alone, never as markup.

export const $ = (id) => document.getElementById(id);
export const count = (number) => number.toLocaleString("en-GB");

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function on(id, type, handler) {
  $(id).addEventListener(type, (event) => {
    if (type === "submit") event.preventDefault();
    handler(event);
  });
}

/** Fill a table's body. A line has a label, a figure, and a bar whose length is its share of the largest `size`. */
export function showBars(id, lines) {
  const largest = Math.max(...lines.map(({ size }) => Math.abs(size))) || 1;
  const row = ({ label, figure, size, kind }) => {
    const bar = element("div", { className: `bar ${kind}` });
    bar.style.width = `${(100 * Math.abs(size)) / largest}%`;
    const cells = [element("th", { scope: "row" }, label), element("td", { className: "number" }, figure)];
    return element("tr", { className: kind }, ...cells, element("td", { className: "bar-cell" }, bar));
  };
  $(id).replaceChildren(...lines.map(row));
}

/** Something chosen, as a button that removes it. */
export function chip(text, onclick) {
  return element("li", {}, element("button", { type: "button", ariaLabel: `Remove ${text}`, onclick }, `${text} ×`));
}
