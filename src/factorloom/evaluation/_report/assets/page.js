// Draws the report's charts. Plotly is held in the file gzipped, at a third of its size.

const theme = JSON.parse(document.getElementById("theme").textContent);
const dark = matchMedia("screen and (prefers-color-scheme: dark)");
const config = { responsive: true, displaylogo: false, showTips: false, modeBarButtons: [["toImage", "resetScale2d"]] };
const NARROW = 520;
const LONGEST_TICK = 16;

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

/** On a phone, long names are cut and crowded ones thinned out. A chart's hover still has them whole. */
function fitted(layout, data) {
  for (const side of ["x", "y"]) {
    const axis = layout[`${side}axis`];
    if (axis?.type !== "category") continue;
    const names = [...new Set(data.flatMap((trace) => trace[side] ?? []))];
    const step = side === "x" ? Math.ceil(names.length / 14) : 1;
    axis.tickvals = names.filter((_, at) => at % step === 0);
    axis.ticktext = axis.tickvals.map((name) =>
      name.length > LONGEST_TICK ? `${name.slice(0, LONGEST_TICK - 1).replace(/&\w*$/, "")}…` : name,
    );
    Object.assign(axis, { tickmode: "array", tickfont: { size: 10 } });
  }
  for (const trace of data) trace.showscale = false;
  for (const note of layout.annotations ?? []) note.font = { size: 9 };
}

function draw(chart) {
  const views = JSON.parse(chart.nextElementSibling.textContent);
  const buttons = [...chart.parentElement.querySelectorAll(".views button")];
  let shown = 0;

  function show(chosen) {
    shown = chosen;
    const { data, layout } = coloured(views[chosen]);
    if (chart.clientWidth < NARROW && innerWidth < 1.5 * NARROW) fitted(layout, data);
    for (const [index, button] of buttons.entries()) button.ariaPressed = String(index === chosen);
    // On a touch screen, a drag must scroll the page.
    const dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom";
    return Plotly.react(chart, data, { template: { layout: coloured(theme.layout) }, dragmode, ...layout }, config);
  }

  for (const [index, button] of buttons.entries()) button.addEventListener("click", () => show(index));
  dark.addEventListener("change", () => show(shown));
  return show(0);
}

await loadPlotly();
await Promise.all([...document.querySelectorAll(".chart")].map(draw));
document.body.dataset.drawn = "";
