// A click model: a row, its prediction and why, what would change it, and candidates to rank.

import { route, token } from "./api.js";
import { $, count, element, on, showBars } from "./dom.js";
import { change, record, refresh, state } from "./store.js";
import { accuracy, effect, shown, showPrediction, subject } from "./why.js";

const [TERMS, VARIANTS, RANKED] = [10, 13, 20];
const HINTS = { date: "a date and time", text: "any text", vector: "numbers with | between" };
let model;
let inputs = new Map();

const key = (column) => `row.${column}`;
const usualRow = () =>
  Object.fromEntries(model.inputs.map(({ column }) => [key(column), model.example.rows[0][column]]));

export function open(opened) {
  model = opened;
  inputs = new Map();
  const field = ({ column, role, values, separator }, at) => {
    const input = element("input", { autocomplete: "off", spellcheck: false, ariaLabel: column, onchange: readForm });
    input.setAttribute("list", `values-${at}`);
    inputs.set(column, input);
    const options = element("datalist", { id: `values-${at}` }, ...values.map((value) => new Option("", value)));
    const hint = separator ? `values with ${separator.length === 1 ? separator : "|"} between` : HINTS[role];
    const name = element("span", {}, column, element("small", {}, hint ?? ""));
    return [element("label", {}, name, input), options];
  };
  $("inputs").replaceChildren(...model.inputs.flatMap(field));
  $("row-title").textContent = inputs.size > 1 ? `Try a row of ${inputs.size} columns` : "Try a row";
  const varied = model.inputs.filter(({ values }) => values.length > 1);
  $("vary").replaceChildren(...varied.map(({ column }) => new Option(column, column)));
  $("what-if-card").hidden = !varied.length;
  $("candidates").placeholder = varied.length ? [varied[0].column, ...varied[0].values.slice(0, 3)].join("\n") : "";
  $("predicted-title").textContent = `The ${subject(model)}`;
  $("accuracy").textContent = accuracy(model);
  $("hashed").textContent = model.hashed.length
    ? `The model hashes ${model.hashed.join(", ")}, so it cannot tell a new value from one that it has seen.`
    : "";
  $("classes-card").hidden = !model.classes;
  $("why-note").textContent =
    `Each line adds to the score, in ${model.score_unit}. A field has half of each pair that it is in.`;
  describe();
  return `${model.model}, for the ${subject(model)}`;
}

function describe() {
  const figure = (name) => {
    const words = name.replace("valid_", "validation ").replace("n_factors", "factors").replaceAll("_", " ");
    const text = name.startsWith("valid_") ? model[name].toFixed(4) : count(model[name]);
    return element("div", {}, element("dt", {}, words), element("dd", {}, text));
  };
  const names = [
    ...Object.keys(model).filter((name) => name.startsWith("valid_")),
    "rows",
    "features",
    "n_factors",
    "version",
  ];
  $("figures").replaceChildren(...names.filter((name) => model[name]).map(figure));
  const line = ({ field, role, features }) => ({
    label: `${field} (${role})`,
    figure: count(features),
    size: features,
    kind: "plain",
  });
  showBars("fields", model.fields.map(line));
  showBars(
    "crosses",
    model.crosses.map(({ cross, contribution }) => effect(cross, contribution)),
  );
}

export async function update(call) {
  // Every cell goes into the address, since the usual values move when the model is updated.
  record(Object.fromEntries(Object.entries(usualRow()).filter(([name]) => !state().has(name))));
  const view = state();
  const typed = Object.fromEntries(model.inputs.map(({ column }) => [column, view.get(key(column))]));
  for (const [column, input] of inputs) Object.assign(input, { value: typed[column], ariaInvalid: null });
  $("vary").value = view.get("vary");
  $("vary").selectedIndex = Math.max($("vary").selectedIndex, 0);
  record({ vary: $("vary").value || null });
  for (const name of ["candidates", "decimal", "value"]) $(name).value = view.get(name) ?? "";
  try {
    await showAnswers((await call("/read", { row: typed })).row, call);
  } catch (error) {
    for (const [column, input] of inputs) if (error.message.includes(`column '${column}'`)) input.ariaInvalid = "true";
    throw error;
  }
}

async function showAnswers(row, call) {
  showRequest(row);
  // Of many classes, every chance in the view is that of the row's likeliest one.
  const explained = call("/explain", { rows: [row], top: TERMS, by_field: true });
  const likeliest = model.classes ? (await explained).rows[0].class : undefined;
  const [byField, byTerm, classes, variants, ranked] = await Promise.all([
    explained,
    call("/explain", { rows: [row], top: 200 }),
    model.classes && call("/predict", { rows: [row] }),
    whatIf(row, $("vary").value, likeliest, call),
    ranking(row, likeliest, call),
  ]);
  showPrediction(model, byField.rows[0], byTerm.rows[0], classes?.probabilities[0]);
  const ofClass = likeliest === undefined ? "" : `Each figure is the chance of ${likeliest}. `;
  showBars("what-if", variants.lines);
  $("what-if-note").textContent = ofClass + variants.note;
  showBars("ranked", ranked.lines ?? []);
  $("ranking-note").textContent = ranked.lines ? ofClass + ranked.note : "";
  $("ranking-problem").textContent = ranked.problem ?? "";
}

async function whatIf(row, column, likeliest, call) {
  const input = model.inputs.find((each) => each.column === column);
  if (!input) return { lines: [], note: "" };
  const offered = input.n_values === null ? input.values : input.values.slice(0, VARIANTS);
  const values = [...new Set([...offered.map(String), row[column]])];
  if (typeof input.values[0] === "number") values.sort((first, second) => first - second);
  const answer = await call("/predict", { rows: values.map((value) => ({ ...row, [column]: value })) });
  const predictions = answer.probabilities?.map((each) => each[model.classes.indexOf(likeliest)]) ?? answer.predictions;
  const lines = values.map((value, at) => {
    const current = value === row[column];
    const label = `${value || "(empty)"}${current ? " (now)" : ""}`;
    return { label, figure: shown(model, predictions[at]), size: predictions[at], kind: current ? "now" : "plain" };
  });
  if (input.role === "date") return { lines, note: "These are examples. Type any other date in the form." };
  if (input.n_values === null) return { lines, note: "These are some values from across the range." };
  const isCut = input.n_values > VARIANTS;
  return { lines, note: isCut ? `The ${VARIANTS} commonest of ${count(input.n_values)} values.` : "" };
}

/** The server reads the text as it would a file. A fault is said beside it, and leaves the rest of the view standing. */
async function ranking(context, positive, call) {
  const [table, decimal, value] = ["candidates", "decimal", "value"].map((name) => state().get(name) ?? undefined);
  if (!table?.trim()) return {};
  const sentences = (texts) =>
    texts.map((text) => `${text[0].toUpperCase()}${text.slice(1).replace(/\.$/, "")}.`).join(" ");
  const plainly = (text) =>
    text.replace(/ \(`?decimal`? changes this\)/, "").replace(/pass `?decimal=.*/, "choose the decimal mark.");
  try {
    const answer = await call("/rank", { context, table, decimal, value, k: RANKED, positive });
    const line = ({ rank, cells, prediction, expected_value: worth }) => {
      const label = `${rank}. ${Object.values(cells)
        .map((cell) => cell ?? "(empty)")
        .join(" · ")}`;
      const figure = shown(model, prediction) + (worth === undefined ? "" : `, worth ${worth.toPrecision(3)}`);
      return { label, figure, size: worth ?? prediction, kind: "plain" };
    };
    const extent = answer.total > RANKED ? [`the best ${RANKED} of ${count(answer.total)}`] : [];
    const note = sentences([...extent, ...answer.notices, ...(answer.warnings ?? [])].map(plainly));
    return { lines: answer.candidates.map(line), note };
  } catch (error) {
    if ([413, 422].includes(error.status)) return { problem: plainly(error.message) };
    throw error;
  }
}

function showRequest(row) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  $("request").textContent = [
    `curl ${quoted(new URL(route(model.name, "/predict"), location.href).href)}`,
    "-H 'Content-Type: application/json'",
    ...(token() ? ['-H "Authorization: Bearer $FACTORLOOM_TOKEN"'] : []),
    `-d ${quoted(JSON.stringify({ rows: [row] }))}`,
  ].join(" \\\n  ");
}

function readForm() {
  const cells = [...inputs].map(([column, { value }]) => [key(column), value]);
  const pasted = ["candidates", "decimal", "value"].map((name) => [name, $(name).value || null]);
  return change(Object.fromEntries([...cells, ...pasted]), { step: true });
}

for (const form of ["row", "ranking"]) on(form, "submit", () => readForm() || refresh());
for (const name of ["candidates", "decimal", "value"]) on(name, "change", readForm);
on("usual", "click", () => change(usualRow(), { step: true }));
on("vary", "change", () => change({ vary: $("vary").value }, { step: true }));
