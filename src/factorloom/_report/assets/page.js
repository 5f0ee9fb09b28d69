const config = { responsive: true, displaylogo: false, showTips: false, modeBarButtons: [["toImage", "resetScale2d"]] };

function draw(chart) {
  const views = JSON.parse(chart.nextElementSibling.textContent);
  const buttons = [...chart.parentElement.querySelectorAll(".views button")];

  function show(chosen) {
    const { data, layout } = structuredClone(views[chosen]);
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
    // On a touch screen, a drag must scroll the page.
    const dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom";
    return Plotly.react(chart, data, { template: { layout: theme }, dragmode, ...layout }, config);
  }

  buttons.forEach((button, index) => button.addEventListener("click", () => show(index)));
  return show(0);
}

Promise.all([...document.querySelectorAll(".chart")].map(draw)).then(() => (document.body.dataset.drawn = ""));
