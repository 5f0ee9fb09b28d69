// Draws the report's charts. Plotly is held in the file gzipped, at a third of its size.

const theme = JSON.parse(document.getElementById("theme").textContent);
const dark = matchMedia("screen and (prefers-color-scheme: dark)");
const config = { responsive: true, displaylogo: false, showTips: false, modeBarButtons: [["toImage", "resetScale2d"]] };
const NARROW = 520;
const LETTERS_A_LINE = { narrow: 16, wide: 40 };
const [LINE_HEIGHT, LETTER_WIDTH, COLUMN_WIDTH, MARGINS] = [14, 6.5, 18, 150];

async function loadPlotly() {
  const bytes = Uint8Array.from(atob(document.getElementById("plotly").textContent), (letter) => letter.charCodeAt(0));
  const source = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  document.head.append(Object.assign(document.createElement("script"), { textContent: source }));
}

/** A copy, in the colours of the reader's scheme. */
function coloured(value, isColour = false) {
  if (Array.isArray(value)) return value.map((item) => coloured(item, isColour));
  if (value instanceof Object) {
    return Object.fromEntries(
      Object.entries(value).map(([name, item]) => [name, coloured(item, name.includes("color"))]),
    );
  }
  return (isColour && dark.matches && theme.dark[value]) || value;
}

/** Break a name into lines, at a space or a mark if there is one. An entity such as &amp; is one letter. */
function wrapped(name, width) {
  const letter = "(?:&\\w+;|.)";
  const line = new RegExp(
    `${letter}{1,${width}}$|${letter}{${width >> 1},${width - 1}}[ _=|/.-]|${letter}{${width}}`,
    "gsu",
  );
  return String(name).match(line) ?? [""];
}

/** Wrap the names on the axes, and return the least size at which they can all be read. */
function fitNames(layout, data, isNarrow) {
  const size = { width: 0, height: 0 };
  let rowHeight = 0;
  for (const side of ["x", "y"]) {
    const axis = layout[`${side}axis`];
    if (axis?.type !== "category" && !axis?.ticktext) continue;
    const names = axis.ticktext ?? [...new Set(data.flatMap((trace) => trace[side] ?? []))];
    const lines = names.map((name) => wrapped(name, LETTERS_A_LINE[isNarrow || side === "x" ? "narrow" : "wide"]));
    const ticktext = lines.map((parts) => parts.join("<br>"));
    Object.assign(axis, { tickmode: "array", tickvals: axis.tickvals ?? names, ticktext });
    if (isNarrow) axis.tickfont = { size: 10 };
    const mostLines = Math.max(...lines.map((parts) => parts.length));
    if (side === "y") rowHeight = names.length * mostLines * LINE_HEIGHT;
    else {
      size.width = MARGINS + names.length * Math.max(COLUMN_WIDTH, mostLines * LINE_HEIGHT);
      size.height = Math.max(...lines.flat().map((text) => text.length)) * LETTER_WIDTH;
    }
  }
  return { width: size.width, height: rowHeight && rowHeight + size.height + MARGINS / 2 };
}

/** Say so above anything that has to be scrolled sideways. */
function markScrolling(box) {
  const hint = Object.assign(document.createElement("p"), {
    className: "more",
    textContent: "Scroll sideways for more →",
  });
  box.before(hint);
  const update = () => {
    hint.hidden = box.scrollWidth <= box.clientWidth + 1;
  };
  const observer = new ResizeObserver(update);
  for (const node of [box, box.firstElementChild]) observer.observe(node);
  update();
}

function draw(chart) {
  const views = JSON.parse(chart.parentElement.nextElementSibling.textContent);
  const buttons = [...chart.closest("figure").querySelectorAll(".views button")];
  const usualHeight = chart.clientHeight;
  let shown = 0;

  function show(chosen) {
    shown = chosen;
    const { data, layout } = coloured(views[chosen]);
    const isNarrow = innerWidth < NARROW;
    const { width, height } = fitNames(layout, data, isNarrow);
    Object.assign(chart.style, { minWidth: `${width}px`, height: `${Math.max(height, usualHeight)}px` });
    if (isNarrow) {
      for (const trace of data) trace.showscale = false;
      for (const note of layout.annotations ?? []) note.font = { size: 9 };
    }
    for (const [index, button] of buttons.entries()) button.ariaPressed = String(index === chosen);
    // On a touch screen, a drag must scroll the page, and the chart's buttons would never get out of the way.
    const isTouched = isNarrow || matchMedia("(pointer: coarse)").matches;
    const whole = { template: { layout: coloured(theme.layout) }, dragmode: !isTouched && "zoom", ...layout };
    return Plotly.react(chart, data, whole, { ...config, ...(isTouched && { displayModeBar: false }) });
  }

  for (const [index, button] of buttons.entries()) button.addEventListener("click", () => show(index));
  dark.addEventListener("change", () => show(shown));
  return show(0);
}

await loadPlotly();
await Promise.all([...document.querySelectorAll(".chart")].map(draw));
for (const box of document.querySelectorAll(".scroll")) markScrolling(box);
document.body.dataset.drawn = "";
