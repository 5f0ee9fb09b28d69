// Whenever the state changes, the chosen model's view is brought up to date.
//
// A view has `open(model)`, which sets up its controls; `update(call)`, which shows the state and its answers;
// and optionally `clear()`. Whatever has the class `answer` is dimmed while it is out of date, and emptied on failure.

import { ask, Failure, latestOnly, route, setToken } from "./api.js";
import * as click from "./clicks.js";
import { $, on } from "./dom.js";
import * as lists from "./lists.js";
import { record, refresh, startAgain, state, subscribe } from "./store.js";

const MOST_ATTEMPTS = 8; // While a file is being replaced, the server's workers may differ.
const views = { click, items: lists, poi: lists };
const latest = latestOnly();
let model = null;

/** An answer came from another version than the one that the page describes. */
class Replaced extends Failure {}

function clearAnswers() {
  for (const node of document.querySelectorAll(".answer")) node.replaceChildren();
  views[model?.kind]?.clear?.();
}

async function openModel(signal, isReplaced) {
  if (!$("model").length) {
    const { models } = await ask("models", null, signal);
    $("model").replaceChildren(...models.map(({ name }) => new Option(name, name)));
  }
  const name = state().get("model") ?? $("model").options[0].value;
  $("model").value = name;
  record({ model: name });
  if (model?.name === name && !isReplaced) return;
  clearAnswers();
  if (model?.name !== name) {
    model = null;
    $("about").textContent = "";
    $("click").hidden = $("lists").hidden = true;
  }
  model = await ask(route(name), null, signal);
  $(model.kind === "click" ? "click" : "lists").hidden = false;
  $("about").textContent = `${views[model.kind].open(model)}; version ${model.version}`;
}

async function showView(signal) {
  const call = async (ending, body) => {
    const described = model;
    const answer = await ask(route(described.name, ending), body, signal);
    if (answer.version !== described.version) throw new Replaced("The model is being replaced.");
    return answer;
  };
  for (let attempt = 1; ; attempt++) {
    await openModel(signal, attempt > 1);
    try {
      return await views[model.kind].update(call);
    } catch (error) {
      // A new version may also refuse what the old one took, as when it has another column.
      const isRefused = error.status === 422 && attempt === 1;
      const isStale = isRefused && (await ask(route(model.name), null, signal)).version !== model.version;
      if (!(error instanceof Replaced || isStale) || attempt === MOST_ATTEMPTS) throw error;
    }
  }
}

/** If the control that had the focus has gone, the first of the answers takes it. */
function restoreFocus(before) {
  const isLost = before !== document.body && !(before.isConnected && before.checkVisibility());
  if (!isLost || (document.activeElement !== document.body && document.activeElement !== before)) return;
  const heirs = document.querySelectorAll("#listed button, #list, #inputs input");
  const visible = [...heirs].filter((node) => node.checkVisibility());
  (visible.find((node) => node.matches("button")) ?? visible[0])?.focus({ preventScroll: true });
}

async function update(signal) {
  document.body.ariaBusy = "true";
  const focused = document.activeElement;
  let failure = null;
  try {
    await showView(signal);
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof Failure)) reportError(error);
    failure = error;
    clearAnswers();
  }
  $("problem").hidden = !failure;
  $("problem-text").textContent = failure?.message ?? "";
  $("retry").hidden = failure?.status >= 400 && failure.status < 500;
  $("sign-in").hidden = failure?.status !== 401;
  restoreFocus(focused);
  document.body.ariaBusy = "false";
}

subscribe(() => latest(update));
on("model", "change", () => startAgain({ model: $("model").value }));
on("retry", "click", refresh);
on("sign-in", "submit", () => {
  setToken($("token").value.trim());
  refresh();
});
refresh();
