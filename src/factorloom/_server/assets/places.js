// A place model: where a user goes next, new places for them, and places like one of those.

import { route, suggest } from "./api.js";
import { $, count, element, listLine, on } from "./dom.js";
import { label, PlaceMap } from "./map.js";
import { change } from "./store.js";

let model;
let map;

const choose = (changes, options) => change({ model: model.name, similar: null, called: null, ...changes }, options);
const showSimilar = (place) => choose({ similar: place.place, called: label(place) }, { step: true });

export function open(opened) {
  model = opened;
  $("map-card").hidden = !model.positions.length;
  map ??= new PlaceMap($("map"), {
    onPoint: (here) => choose({ here: here.join(",") }),
    onPick: showSimilar,
    onTiles: (fine) => {
      $("tiles-problem").textContent = fine ? "" : "The map's tiles could not be loaded. The places are still right.";
    },
  });
  map.showOthers(model.positions);
  $("tiles-from").textContent = `Map tiles from ${new URL($("map").dataset.tiles).host}`;
  $("category").replaceChildren(new Option("Any", ""), ...model.categories.map((name) => new Option(name, name)));
  $("category-choice").hidden = !model.categories.length;
  return `${model.model}, from ${count(model.checkins)} check-ins by ${count(model.users)} users at ${count(model.places)} places`;
}

export const clear = () => map?.show({});

export async function update(view, call) {
  const defaults = {
    user: model.example.user,
    hour: model.example.hour,
    list: "new",
    day: "",
    category: "",
    within: "",
  };
  const asked = Object.fromEntries(Object.entries(defaults).map(([name, usual]) => [name, view.get(name) ?? usual]));
  for (const [name, value] of Object.entries(asked)) if ($(name).value !== String(value)) $(name).value = value;
  const { user, hour, list, day, category, within } = asked;
  const here = view.get("here")?.split(",").map(Number);
  const similar = view.get("similar");
  const clock = `${String(hour).padStart(2, "0")}:00`;
  $("clock").textContent = clock;
  $("position").hidden = !here;
  $("places-back").hidden = !similar;
  $("places-title").textContent = similar
    ? `Like ${view.get("called") ?? similar}`
    : list === "next"
      ? "Where next"
      : "New places";
  const scope = { ...(category && { category }), ...(here && within && { near: here, within_km: Number(within) }) };
  const query = {
    user,
    hour,
    here,
    explain: model.explains,
    include_visited: list === "next",
    ...(day && { weekday: day }),
  };
  const none = { places: [] };
  const [{ places: listed }, { places: past }] = await Promise.all([
    similar ? call("/similar", { place: similar, ...scope }) : user ? call("/recommend", { ...query, ...scope }) : none,
    user ? call(`/visited?${new URLSearchParams({ user })}`) : none,
  ]);
  map.show({ listed, past, here, withinKm: Number(within) });
  const hadFocus = $("listed").contains(document.activeElement);
  $("listed").replaceChildren(...listed.map(line));
  if (hadFocus) $("listed").querySelector("button")?.focus();
  $("past").replaceChildren(
    ...past.map((place) => element("li", {}, label(place), element("small", {}, `${count(place.checkins)} ×`))),
  );
  const when = `${day && `on ${day} `}at ${clock}`;
  $("remark").textContent = similar ? "" : remark(user, listed, `${when}${here ? ", from the chosen point" : ""}`);
}

function remark(user, listed, when) {
  if (!user) return "Choose a user.";
  if (!listed.length) return "No place fits these choices.";
  return listed[0].fallback
    ? `The model has not seen ${user}: these places are popular ${when}.`
    : `For ${user} ${when}.`;
}

function line(place) {
  const distance = typeof place.distance_km === "number" && `${place.distance_km.toFixed(1)} km away`;
  const facts = [place.name ? place.category : place.category && place.place, distance];
  const item = listLine({ ...place, title: label(place), facts, onclick: () => showSimilar(place) });
  for (const type of ["pointerenter", "focusin"]) item.addEventListener(type, () => map.light(place.rank));
  for (const type of ["pointerleave", "focusout"]) item.addEventListener(type, () => map.light(null));
  return item;
}

const readUser = () => choose({ user: $("user").value.trim() });
suggest(
  $("user"),
  (prefix) => route(model.name, `/users?prefix=${prefix}`),
  ({ users }) => users.map((user) => new Option("", user)),
);
on("query", "submit", readUser);
on("user", "change", readUser);
on("user", "input", () => $("user").value || readUser());
for (const name of ["hour", "list", "day", "category", "within"])
  on(name, "input", () => choose({ [name]: $(name).value || null }));
on("anywhere", "click", () => {
  choose({ here: null, within: null });
  $("map").focus();
});
on("places-back", "click", () => choose({}, { step: true }));
// Not in the address: a link must not make anyone's browser call another host.
on("tiles", "change", () => {
  $("tiles-problem").textContent = "";
  map.showTiles($("tiles").checked);
});
