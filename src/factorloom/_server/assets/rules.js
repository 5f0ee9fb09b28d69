// A recommender's rules as controls. The address holds each as it is spelled on the command line.

import { $, chip, element, on } from "./dom.js";

const KINDS = ["where", "boost", "max_per"];
const MOST_CATEGORIES = 200;
let columns = [];
let current = new URLSearchParams();
let choose;

const chosenColumn = () => columns.find(({ column }) => column === $("rule-column").value);
const splitLast = (text, mark) => [text.slice(0, text.lastIndexOf(mark)), Number(text.split(mark).at(-1))];
const quoted = (value) => (/[,"]|^'/.test(value) ? `"${value.replaceAll('"', '""')}"` : value);

/** The column that gets a menu of its own: the one named so, or else the first with few enough words. */
function categoryColumn() {
  const words = columns.filter(({ column, is_number, n_values }) => column !== "name" && !is_number && n_values > 1);
  return words.find(({ column }) => column === "category") ?? words.find(({ n_values }) => n_values <= MOST_CATEGORIES);
}

export function open(model, onChoice) {
  columns = model.rule_columns;
  choose = onChoice;
  const category = categoryColumn();
  $("category-choice").hidden = !category;
  $("category-name").textContent = category?.column.replace(/^./, (letter) => letter.toUpperCase()) ?? "";
  const any = category?.n_values > category?.values.length ? `Any (the ${category.values.length} commonest)` : "Any";
  $("category").replaceChildren(new Option(any, ""), ...(category?.values ?? []).map((name) => new Option(name, name)));
  $("rules").hidden = !columns.length;
  $("rule-column").replaceChildren(...columns.map(({ column }) => new Option(column, column)));
  fitForm();
}

/** Show the view's rules, and return them as the fields of a request. */
export function update(view) {
  current = view;
  const category = categoryColumn() && view.get("category");
  if (category && ![...$("category").options].some(({ value }) => value === category))
    $("category").append(new Option(category, category));
  $("category").value = category || "";
  const words = {
    where: (text) => `only ${text}`,
    boost: (text) => splitLast(text, ":").join(" × "),
    max_per: (text) => `at most ${splitLast(text, "=").reverse().join(" for each ")}`,
  };
  const remove = (kind, text) => choose({ [kind]: view.getAll(kind).filter((each) => each !== text) });
  $("rule-list").replaceChildren(
    ...KINDS.flatMap((kind) => view.getAll(kind).map((text) => chip(words[kind](text), () => remove(kind, text)))),
  );
  const numbers = (kind, mark) => Object.fromEntries(view.getAll(kind).map((text) => splitLast(text, mark)));
  return {
    where: [...view.getAll("where"), ...(category ? [`${categoryColumn().column}=${quoted(category)}`] : [])],
    boost: numbers("boost", ":"),
    max_per: numbers("max_per", "="),
  };
}

/** Offer only the boxes and comparisons that suit the chosen kind of rule and column. */
function fitForm() {
  const kind = $("rule-kind").value;
  const column = chosenColumn();
  $("rule-condition").hidden = kind === "max_per";
  $("rule-value").required = kind !== "max_per";
  $("rule-amount-label").hidden = kind === "where";
  $("rule-amount-name").textContent = kind === "boost" ? "Odds times" : "At most";
  Object.assign($("rule-amount"), kind === "boost" ? { min: 0.001, step: "any" } : { min: 1, step: 1 });
  $("rule-amount").disabled = kind === "where";
  const isDate = /^\d{4}-\d\d/.test(column?.values[0] ?? "");
  const operators = column?.is_number || isDate ? ["<", "<=", "=", "!=", ">=", ">"] : ["=", "!="];
  $("rule-operator").replaceChildren(...operators.map((text) => new Option(text.replace("!=", "≠"), text)));
  $("rule-values").replaceChildren(...(column?.values ?? []).map((value) => element("option", { value })));
}

on("category", "input", () => choose({ category: $("category").value || null }));
for (const id of ["rule-kind", "rule-column"]) on(id, "change", fitForm);
on("rule", "submit", () => {
  const [kind, column, amount] = ["rule-kind", "rule-column", "rule-amount"].map((id) => $(id).value);
  const condition = `${column}${$("rule-operator").value}${$("rule-value").value.trim()}`;
  const [key, ending] = {
    where: [condition, ""],
    boost: [`${condition}:`, amount],
    max_per: [`${column}=`, amount],
  }[kind];
  const others = current.getAll(kind).filter((text) => (kind === "where" ? text !== key : !text.startsWith(key)));
  choose({ [kind]: [...others, key + ending] });
  $("rule-value").value = "";
});
