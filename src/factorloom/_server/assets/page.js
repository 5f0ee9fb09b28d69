// Whenever the state changes, the chosen model's view is brought up to date.
//
// A view has `open(model)`, which sets up its controls; `update(state, call)`, which shows the state and its answers;
// and optionally `clear()`. Whatever has the class `answer` is dimmed while it is out of date, and emptied on failure.

import { ask, Failure, latestOnly, route, setToken } from "./api.js";
import * as click from "./clicks.js";
import { $, on } from "./dom.js";
import * as items from "./items.js";
import * as poi from "./places.js";
import { refresh, startAgain, state, subscribe } from "./store.js";

const views = { click, items, poi };
const latest = latestOnly();
let model = null;

function clearAnswers() {
  for (const node of document.querySelectorAll(".answer")) node.replaceChildren();
  views[model?.kind]?.clear?.();
}

async function openModel(signal) {
  if (!$("model").length) {
    const { models } = await ask("models", null, signal);
    $("model").replaceChildren(...models.map(({ name }) => new Option(name, name)));
  }
  const name = state().get("model") ?? $("model").options[0].value;
  $("model").value = name;
  if (model?.name === name) return;
  clearAnswers();
  model = null;
  $("about").textContent = "";
  for (const kind of Object.keys(views)) $(kind).hidden = true;
  model = await ask(route(name), null, signal);
  $(model.kind).hidden = false;
  $("about").textContent = views[model.kind].open(model);
}

async function update(signal) {
  document.body.ariaBusy = "true";
  let failure = null;
  try {
    await openModel(signal);
    await views[model.kind].update(state(), (ending, body) => ask(route(model.name, ending), body, signal));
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
