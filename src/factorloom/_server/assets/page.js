// The page. Text from a model reaches the document as text nodes alone, never as markup.

import { PlaceMap, label } from "./map.js";

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en-GB");
const state = { model: null, token: "", near: null, shownUser: null, turn: 0 };

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

async function ask(path, body) {
  const headers = { "Content-Type": "application/json", ...(state.token && { Authorization: `Bearer ${state.token}` }) };
  const response = await fetch(path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  $("sign-in").hidden = response.status !== 401;
  const answer = await response.json();
  if (!response.ok) throw new Error(response.status === 401 ? "This server needs its token." : answer.detail);
  return answer;
}

const route = (ending = "", name = state.model.name) => `models/${encodeURIComponent(name)}${ending}`;

const reporting = (work) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  try {
    await work();
    $("problem").hidden = true;
  } catch (error) {
    Object.assign($("problem"), { hidden: false, textContent: error.message });
  }
};

async function start() {
  const { models } = await ask("models");
  $("model").replaceChildren(...models.map(({ name }) => new Option(name, name)));
  await openModel();
}

async function openModel() {
  const turn = ++state.turn;
  const model = await ask(route("", $("model").value));
  if (turn !== state.turn) return;
  state.model = model;
  for (const kind of ["click", "items", "poi"]) $(kind).hidden = model.kind !== kind;
  await { click: showClicks, items: showItems, poi: showPlaces }[model.kind](model);
}

// Item models

async function showItems(model) {
  $("about").textContent =
    `${model.model}, from ${count(model.events)} events of ${count(model.users)} users with ${count(model.items)} items`;
  $("item-user").value = model.example.user ?? "";
  await listItems();
}

async function listItems() {
  const [user, turn] = [$("item-user").value.trim(), ++state.turn];
  const { items } = await ask(route("/recommend"), { user, explain: true });
  if (turn !== state.turn) return;
  $("item-remark").textContent = items[0]?.fallback ? "The model has not seen this user: these items are popular." : `For ${user}.`;
  const line = ({ rank, item, name, reason }) =>
    element("li", "", element("span", "rank", rank), element("b", "", name ?? item), element("small", "", reason));
  $("item-list").replaceChildren(...items.map(line));
}

// Place models

const map = new PlaceMap($("map"), (position) => lookNear(position));
const refresh = reporting(recommend);

function lookNear(position) {
  state.near = position;
  refresh();
}

async function showPlaces(model) {
  $("about").textContent =
    `${model.model}, from ${count(model.checkins)} check-ins by ${count(model.users)} users at ${count(model.places)} places`;
  $("map-card").hidden = !model.positions.length;
  $("user").value = model.example.user;
  Object.assign(state, { near: null, shownUser: null });
  map.show({ others: model.positions, past: [], listed: [] });
  await Promise.all([suggestUsers(""), recommend()]);
}

async function suggestUsers(prefix) {
  const { users } = await ask(route(`/users?${new URLSearchParams({ prefix })}`));
  $("users").replaceChildren(...users.map((user) => new Option(user)));
}

async function recommend() {
  const [user, hour, radius, turn] = [$("user").value.trim(), +$("hour").value, +$("radius").value, ++state.turn];
  $("clock").value = `${String(hour).padStart(2, "0")}:00`;
  $("near").hidden = !state.near;
  if (!user) return;
  const query = { user, hour, explain: state.model.explains, include_visited: $("include-visited").checked };
  const [{ places: listed }, visited] = await Promise.all([
    ask(route("/recommend"), { ...query, ...(state.near && { near: state.near, within_km: radius }) }),
    user !== state.shownUser && ask(route(`/visited?${new URLSearchParams({ user })}`)),
  ]);
  if (turn !== state.turn) return; // A later question has been asked.
  if (visited) {
    state.shownUser = user;
    showPast(visited.places);
    map.frame(visited.places, listed);
  }
  map.show({ listed, near: state.near, radius });
  $("listed").replaceChildren(...listed.map(recommendation));
  $("remark").textContent = !listed.length
    ? "No place is eligible here."
    : listed[0].fallback
      ? `The model has not seen ${user}: these places are popular at ${$("clock").value}.`
      : `For ${user} at ${$("clock").value}${state.near ? ", near the chosen point" : ""}.`;
}

function recommendation(place) {
  const facts = [place.category, place.distance_km != null && `${place.distance_km.toFixed(1)} km away`].filter(Boolean);
  const title = element("span", "", element("b", "", label(place)), element("small", "", facts.join(" · ")));
  const item = element("li", "", element("span", "rank", place.rank), title, element("small", "", place.reason ?? ""));
  item.addEventListener("pointerenter", () => map.light(place.rank));
  item.addEventListener("pointerleave", () => map.light(null));
  return item;
}

function showPast(past) {
  map.show({ past });
  $("past-title").textContent = `Their places (${count(past.length)})`;
  const line = (place) => element("li", "", label(place), element("small", "", `${count(place.checkins)} ×`));
  $("past").replaceChildren(...past.map(line));
}

// Click models

function showClicks(model) {
  $("about").textContent =
    model.task === "classification"
      ? `${model.model}, for the chance that ${model.label} is ${model.positive_class}`
      : `${model.model}, for the value of ${model.label}`;
  const validation = Object.keys(model).filter((name) => name.startsWith("valid_"));
  const figure = (name) => {
    const text = name.startsWith("valid_") ? model[name].toFixed(4) : count(model[name]);
    const words = name.replace("valid_", "validation ").replace("n_factors", "factors").replaceAll("_", " ");
    return element("div", "", element("dt", "", words), element("dd", "", text));
  };
  const names = [...validation, "rows", "features", "n_factors", "best_epoch"];
  $("figures").replaceChildren(...names.filter((name) => model[name] != null).map(figure));
  const cell = (text, kind = "") => element("td", kind, text);
  $("fields").replaceChildren(
    ...model.fields.map(({ field, role, features }) => element("tr", "", cell(field), cell(role), cell(count(features), "number"))),
  );
  $("crosses-note").textContent = model.crosses.length ? "What each pair of values adds to the score." : "There are none to show.";
  $("crosses").replaceChildren(
    ...model.crosses.map(({ cross, contribution }) => {
      const bar = element("div", contribution < 0 ? "bar down" : "bar");
      bar.style.width = `${100 * Math.abs(contribution / model.crosses[0].contribution)}%`;
      const amount = `${contribution < 0 ? "−" : "+"}${Math.abs(contribution).toFixed(2)}`;
      return element("tr", "", cell(cross), cell(amount, "number"), cell(bar, "bar-cell"));
    }),
  );
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  $("request").textContent = [
    `curl ${quoted(new URL(route("/predict"), location.href).href)}`,
    "-H 'Content-Type: application/json'",
    ...(state.token ? ['-H "Authorization: Bearer $FACTORLOOM_TOKEN"'] : []),
    `-d ${quoted(JSON.stringify(model.example))}`,
  ].join(" \\\n  ");
  $("answer").value = "";
}

async function copyRequest() {
  getSelection().selectAllChildren($("request"));
  const copied = await navigator.clipboard?.writeText($("request").textContent).then(() => true, () => false);
  $("answer").value = copied ? "Copied." : "Selected: copy it with your keyboard.";
}

async function sendRequest() {
  $("answer").value = JSON.stringify(await ask(route("/predict"), state.model.example));
}

const on = (id, type, handler) => $(id).addEventListener(type, handler);
on("model", "change", reporting(openModel));
on("sign-in", "submit", reporting(() => ((state.token = $("token").value.trim()), start())));
on("item-query", "submit", reporting(listItems));
on("query", "submit", refresh);
on("user", "input", reporting(() => suggestUsers($("user").value)));
on("user", "change", () => lookNear(null));
on("hour", "input", refresh);
on("radius", "change", refresh);
on("include-visited", "change", refresh);
on("anywhere", "click", () => (lookNear(null), $("map").focus()));
on("zoom-in", "click", () => map.zoomBy(1));
on("zoom-out", "click", () => map.zoomBy(-1));
on("tiles", "change", () => map.show({ tiles: !($("credit").hidden = !$("tiles").checked) }));
on("copy", "click", copyRequest);
on("send", "click", reporting(sendRequest));
reporting(start)();
