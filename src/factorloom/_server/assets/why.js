// What a click model says of one row, and the steps from the base rate to that prediction.

import { $, showBars } from "./dom.js";

const PAIRS = 8;
const NEGLIGIBLE = 0.005;

const signed = (amount) => `${amount < 0 ? "−" : "+"}${decimals(Math.abs(amount))}`;
const decimals = (amount) =>
  amount.toLocaleString("en-GB", { minimumFractionDigits: 2, maximumFractionDigits: 2, ...fine(amount) });
const fine = (amount) => (Math.abs(amount) < 0.01 && amount ? { maximumSignificantDigits: 1 } : {});

export const effect = (label, size) => ({ label, size, figure: signed(size), kind: size < 0 ? "down" : "up" });

/** A prediction or a mean label, as a person would read it. */
export const shown = (model, value) =>
  model.task === "classification" && !model.group
    ? value.toLocaleString("en-GB", { style: "percent", minimumSignificantDigits: 3, maximumSignificantDigits: 3 })
    : value.toLocaleString("en-GB", { maximumSignificantDigits: Math.abs(value) < 1000 ? 4 : 7 });

export function subject(model) {
  if (model.group) return `score that ranks rows by ${model.label}`;
  if (model.classes) return `likeliest class of ${model.label}`;
  if (model.task === "classification") return `chance that ${model.label} is ${model.positive_class}`;
  if (model.task === "regression") return `value of ${model.label}`;
  return `expected ${model.label}${model.exposure ? ` for this ${model.exposure}` : ""}`;
}

/** How good the model is, in a sentence. */
export function accuracy({ accuracy: figures, task }) {
  if (!figures) return "It has not been measured on rows that it had not learned; click evaluate does that.";
  const { measure, rows, loss, constant_loss: constant, calibration } = figures;
  const figure = (value) => value.toLocaleString("en-GB", { maximumSignificantDigits: 4 });
  const always = task === "classification" ? "the base rate" : "the mean";
  const against = constant === null ? "" : `, against ${figure(constant)} for always predicting ${always}`;
  const sentence = `On ${rows}, the ${measure.replace("rmse", "RMSE")} was ${figure(loss)}${against}.`;
  if (calibration === null) return `${sentence} Its calibration is in the report of click evaluate.`;
  const gap = Math.abs(calibration - 1).toLocaleString("en-GB", { style: "percent", maximumFractionDigits: 1 });
  return `${sentence} It predicted ${gap} ${calibration > 1 ? "more" : "less"} than happened.`;
}

/** `byField` and `byTerm` explain the same row. `probabilities` are those of its classes, if it has many. */
export function showPrediction(model, byField, byTerm, probabilities) {
  const { prediction, base, unseen, class: likeliest } = byField;
  const baseName = model.task === "classification" ? "base rate" : "mean";
  $("prediction").textContent = `${model.classes ? `${likeliest}, ` : ""}${shown(model, prediction)}`;
  $("base-rate").textContent = base === null ? "" : `against a ${baseName} of ${shown(model, base)}`;
  $("unseen").textContent = unseenNotice(model, unseen);

  const classLine = (size, at) => {
    const kind = model.classes[at] === likeliest ? "now" : "plain";
    return { label: model.classes[at], size, figure: shown(model, size), kind };
  };
  showBars(
    "classes",
    (probabilities ?? []).map(classLine).sort((first, second) => second.size - first.size),
  );
  showBars("by-field", steps(model, byField, baseName));
  const pairs = byTerm.terms.filter(({ kind }) => kind === "pair").slice(0, PAIRS);
  showBars(
    "by-pair",
    pairs.map(({ term, contribution }) => effect(term, contribution)),
  );
  $("pairs").hidden = !pairs.length;
}

function unseenNotice({ inputs }, unseen) {
  if (unseen.length && inputs[0].role === "sparse")
    return "The model does not know some of these features, and skips them.";
  const isNumber = (name) => inputs.some(({ column, typical }) => column === name && typeof typical === "number");
  const sentence = (names, outcome) =>
    names.length ? `The model does not know this value of ${names.join(", or of ")}, and ${outcome}.` : "";
  const others = unseen.filter((name) => !isNumber(name));
  return `${sentence(others, "treats it as a rare one")} ${sentence(unseen.filter(isNumber), "goes by its range")}`.trim();
}

/** The first line and the steps add up to the last line. */
function steps(model, { terms, score, base, base_score: start, prediction, prediction_score: end }, baseName) {
  const total = (label, value) => ({ label, size: 0, figure: decimals(value).replace("-", "−"), kind: "total" });
  const [bias, ...others] = terms;
  const offset = model.offset ?? model.exposure;
  const origin = `The model's starting point${offset ? `, with ${offset}` : ""}`;
  const first =
    base === null
      ? [total(origin, bias.contribution)]
      : [total(`The ${baseName}, ${shown(model, base)}`, start), effect(origin, bias.contribution - start)];
  const lines = [...first, ...others.map(({ term, contribution }) => effect(term, contribution))];
  if (Math.abs(end - score) > NEGLIGIBLE * Math.max(1, model.task === "regression" ? Math.abs(end) : 0))
    lines.push(effect(model.classes ? "The other classes' scores" : "Limits and averaging", end - score));
  return [...lines, total(`The prediction, ${shown(model, prediction)}`, end)];
}
