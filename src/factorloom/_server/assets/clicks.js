// A click model: a row, its prediction and why, what would change it, and candidates to rank.

import { route, token } from "./api.js";
import { parseCells } from "./cells.js";
import { $, count, element, on, showBars } from "./dom.js";
import { change, refresh, state } from "./store.js";

const [TERMS, PAIRS, VARIANTS, RANKED] = [10, 8, 13, 20];
let model;
let inputs = new Map();

const key = (column) => `row.${column}`;
const usual = (column) => String(model.example.rows[0][column]);
const loosely = (name) => name.replace(/[\s_-]/g, "").toLowerCase();
const signed = (amount) => `${amount < 0 ? "−" : "+"}${Math.abs(amount).toPrecision(2)}`;
const shown = (value) =>
  model.task === "classification"
    ? value.toLocaleString("en-GB", { style: "percent", minimumSignificantDigits: 3, maximumSignificantDigits: 3 })
    : value.toLocaleString("en-GB", { maximumSignificantDigits: Math.abs(value) < 1000 ? 4 : 7 });
const effect = (label, size) => ({ label, size, figure: signed(size), kind: size < 0 ? "down" : "up" });

export function open(opened) {
  model = opened;
  inputs = new Map();
  const field = ({ column, role, values }, at) => {
    const input = element("input", { autocomplete: "off", spellcheck: false, title: role, onchange: readForm });
    input.setAttribute("list", `values-${at}`);
    inputs.set(column, input);
    const options = element("datalist", { id: `values-${at}` }, ...values.map((value) => new Option("", value)));
    return [element("label", {}, element("span", {}, column), input), options];
  };
  $("inputs").replaceChildren(...model.inputs.flatMap(field));
  const varied = model.inputs.filter(({ values }) => values.length > 1);
  $("vary").replaceChildren(...varied.map(({ column }) => new Option(column, column)));
  $("what-if-card").hidden = !varied.length;
  $("candidates").placeholder = varied.length ? [varied[0].column, ...varied[0].values.slice(0, 3)].join("\n") : "";
  const chance = model.classes
    ? `likeliest class of ${model.label}`
    : `chance that ${model.label} is ${model.positive_class}`;
  const subject = model.task === "classification" ? chance : `value of ${model.label}`;
  $("predicted-title").textContent = `The ${subject}`;
  $("why-note").textContent =
    `What each adds to the score, in ${model.score_unit}. A field has half of each pair that it is in.`;
  describe();
  return `${model.model}, for the ${subject}`;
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

export async function update(view, call) {
  const row = Object.fromEntries(model.inputs.map(({ column }) => [column, view.get(key(column)) ?? usual(column)]));
  for (const [column, input] of inputs) Object.assign(input, { value: row[column], ariaInvalid: null });
  $("vary").value = view.get("vary");
  $("vary").selectedIndex = Math.max($("vary").selectedIndex, 0);
  $("candidates").value = view.get("candidates") ?? "";
  showRequest(row);
  let answers;
  try {
    // Of many classes, every chance in the view is that of the row's likeliest one.
    const explained = call("/explain", { rows: [row], top: TERMS, by_field: true });
    const likeliest = model.classes ? (await explained).rows[0].class : undefined;
    answers = await Promise.all([
      explained,
      call("/explain", { rows: [row], top: 200 }),
      whatIf(row, $("vary").value, likeliest, call),
      ranking(row, $("candidates").value, likeliest, call),
    ]);
  } catch (error) {
    for (const [column, input] of inputs) if (error.message.includes(`column '${column}'`)) input.ariaInvalid = "true";
    throw error;
  }
  const [byField, byTerm, variants, ranked] = answers;
  showPrediction(byField.rows[0], byTerm.rows[0]);
  showBars("what-if", variants);
  showBars("ranked", ranked.lines ?? []);
  $("ranking-problem").textContent = ranked.problem ?? "";
}

function showPrediction({ prediction, terms, unseen, class: likeliest }, byTerm) {
  $("prediction").textContent = model.classes ? `${likeliest}, ${shown(prediction)}` : shown(prediction);
  const base = model.task === "classification" ? "base rate" : "mean";
  $("base-rate").textContent = model.mean_label === null ? "" : `against a ${base} of ${shown(model.mean_label)}`;
  $("unseen").textContent = unseen.length
    ? `The model does not know this value of ${unseen.join(", or of ")}, and treats it as a rare one.`
    : "";
  const line = ({ term, contribution }) => effect(term, contribution);
  showBars("by-field", terms.filter(({ kind }) => kind !== "bias").map(line));
  showBars(
    "by-pair",
    byTerm.terms
      .filter(({ kind }) => kind === "pair")
      .slice(0, PAIRS)
      .map(line),
  );
}

async function whatIf(row, column, likeliest, call) {
  const input = model.inputs.find((each) => each.column === column);
  if (!input) return [];
  const values = [...new Set([...input.values.slice(0, VARIANTS).map(String), row[column]])];
  if (typeof input.values[0] === "number") values.sort((first, second) => first - second);
  const answer = await call("/predict", { rows: values.map((value) => ({ ...row, [column]: value })) });
  const predictions = answer.probabilities?.map((each) => each[model.classes.indexOf(likeliest)]) ?? answer.predictions;
  return values.map((value, at) => {
    const current = value === row[column];
    const label = `${value || "(empty)"}${current ? " (now)" : ""}`;
    return { label, figure: shown(predictions[at]), size: predictions[at], kind: current ? "now" : "plain" };
  });
}

/** A fault in the candidates is said beside them, and leaves the rest of the view standing. */
async function ranking(row, text, positive, call) {
  if (!text.trim()) return {};
  try {
    const candidates = parseCells(text);
    const own = Object.keys(candidates[0]).map(loosely);
    const context = Object.fromEntries(Object.entries(row).filter(([column]) => !own.includes(loosely(column))));
    const answer = await call("/rank", {
      context: model.inputs[0].role === "sparse" ? row : context,
      candidates,
      k: RANKED,
      positive,
    });
    const line = ({ rank, candidate, prediction }) => {
      const label = `${rank}. ${Object.values(candidates[candidate]).join(", ")}`;
      return { label, figure: shown(prediction), size: prediction, kind: "plain" };
    };
    return { lines: answer.candidates.map(line) };
  } catch (error) {
    if (error instanceof SyntaxError || [413, 422].includes(error.status)) return { problem: error.message };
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
  const cells = [...inputs].map(([column, { value }]) => [key(column), value === usual(column) ? null : value]);
  change({ model: model.name, ...Object.fromEntries(cells), candidates: $("candidates").value || null });
}

for (const form of ["row", "ranking"]) {
  on(form, "submit", () => {
    const before = String(state());
    readForm();
    if (String(state()) === before) refresh();
  });
}
on("candidates", "change", readForm);
on("usual", "click", () =>
  change(Object.fromEntries(model.inputs.map(({ column }) => [key(column), null])), { step: true }),
);
on("vary", "change", () => change({ model: model.name, vary: $("vary").value }));
