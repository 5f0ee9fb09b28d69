// A recommender of items or of places: a list for a user, a session or a stranger, or one about a single item.
// Places add the time of day and the map.

import { ask, route } from "./api.js";
import { $, chip, count, element, on } from "./dom.js";
import { PlaceMap } from "./map.js";
import { Picker } from "./picker.js";
import * as rules from "./rules.js";
import { change, record, state } from "./store.js";

const PAGE = 10;
const MOST_PAST = 100;
const SEEN_OPTIONS = { new: {}, next: { include_seen: true }, again: { only_seen: true }, popular: {} };
let model;
let noun;
let map;

const idOf = (row) => row[noun];
const labelOf = (row) => row.name ?? row.category ?? (noun === "place" ? `Place ${row.place}` : row.item);
const rowsOf = (answer) => answer[`${noun}s`];
const search = (text) => `/items?${new URLSearchParams({ text })}`;

/** Any new choice starts at the top of its list, and lets the map frame that list. */
const choose = (changes, step = true) => change({ skip: null, map: null, ...changes }, { step });
const chooseQuery = (changes, step) => choose({ similar: null, together: null, ...changes }, step);
const showSimilar = (id) => choose({ similar: id, together: null });

function titles() {
  if (noun === "place")
    return { new: "New places", next: "Where next", again: "Go again", popular: model.popular.title };
  const again = model.together.startsWith("Bought") ? "Buy again" : "Have again";
  return { new: "New items", next: "What next", again, popular: model.popular.title };
}

export function open(opened) {
  model = opened;
  noun = model.kind === "poi" ? "place" : "item";
  $("list").replaceChildren(...Object.entries(titles()).map(([name, title]) => new Option(title, name)));
  $("look-up-name").textContent = noun === "place" ? "Look up a place" : "Look up an item";
  $("past-title").textContent = `Their ${noun}s`;
  rules.open(model, choose);
  $("map-card").hidden = !model.positions?.length;
  if (model.positions?.length) openMap();
  const events = noun === "place" ? `${count(model.checkins)} check-ins` : `${count(model.events)} events`;
  return `${model.model}, from ${events} of ${count(model.users)} users with ${count(model[`${noun}s`])} ${noun}s`;
}

function openMap() {
  map ??= new PlaceMap($("map"), {
    labelOf,
    onPoint: (here) => choose({ here: here.join(",") }),
    onPick: (place) => showSimilar(place.place),
    onMove: (frame) => record({ map: frame.join(",") }),
    onTiles: (fine) => {
      $("tiles-problem").textContent = fine ? "" : "The map's tiles could not be loaded. The places are still right.";
    },
  });
  map.showOthers(model.positions);
  $("tiles-from").textContent = `Map tiles from ${new URL($("map").dataset.tiles).host}`;
}

export const clear = () => map?.show({});

/** Read the address. What the model makes no use of is left out, so nothing can be claimed for it. */
function readView(view) {
  const list = Object.hasOwn(SEEN_OPTIONS, view.get("list")) ? view.get("list") : "new";
  const relation = ["similar", "together"].find((name) => view.has(name) && (name === "similar" || model.together));
  const uses = relation ? [] : list === "popular" ? model.popular.uses : model.uses;
  const numbers = (name) => view.get(name)?.split(",").map(Number);
  const isPersonal = list !== "popular";
  return {
    list,
    relation,
    uses,
    isPersonal,
    subject: relation && view.get(relation),
    user: isPersonal ? view.get("user") : "",
    session: isPersonal ? view.getAll("recent") : [],
    hour: uses.includes("hour") ? view.get("hour") : null,
    day: uses.includes("weekday") ? view.get("day") : null,
    point: $("map-card").hidden ? undefined : numbers("here"),
    withinKm: Number(view.get("within")),
    frame: numbers("map"),
    skip: Number(view.get("skip")),
  };
}

function showControls({ list, relation, uses, isPersonal, user, hour, day, point, withinKm }) {
  userPicker.show(state().get("user"));
  $("list").value = list;
  $("user-choice").hidden = !isPersonal;
  $("session-choice").hidden = !isPersonal || (Boolean(user) && !model.uses.includes("recent"));
  $("hour-choice").hidden = !uses.includes("hour");
  $("day-choice").hidden = !uses.includes("weekday");
  if (hour !== null) $("hour").value = hour;
  $("clock").textContent = clock(hour);
  $("day").value = day ?? "";
  $("position").hidden = !point;
  $("within").value = withinKm || "";
  $("here-key").textContent = uses.includes("here") ? "they are here" : "centre of the search";
  $("list-back").hidden = !relation;
  $("relation").hidden = !relation || !model.together;
  $("relation").textContent = relation === "similar" ? (model.together ?? "") : "Similar ones";
}

export async function update(call) {
  const usual = { user: model.example.user ?? "", hour: model.example.hour };
  record(Object.fromEntries(Object.entries(usual).filter(([name]) => !state().has(name))));
  const asked = readView(state());
  showControls(asked);
  const { subject, point, withinKm, skip, user } = asked;
  const filters = {
    ...rules.update(state()),
    ...(point && withinKm > 0 && { near: point, within_km: withinKm }),
    skip,
    k: PAGE + 1, // One more than a page shows whether the list goes on.
  };
  const past = user ? rowsOf(await call(`/seen?${new URLSearchParams({ user })}`)) : [];
  const lookUp = async (id) =>
    past.find((row) => idOf(row) === id) ?? rowsOf(await call(search(id))).find((row) => idOf(row) === id);
  const [about, ...session] = await Promise.all([subject && lookUp(subject), ...asked.session.map(lookUp)]);
  showSession(asked.session, session);
  $("list-title").textContent = title(asked, about);
  const known = session.filter(Boolean).map(idOf);
  const answer = await askForList(asked, known, filters, call);
  const listed = answer ? rowsOf(answer).slice(0, PAGE) : [];

  $("listed").replaceChildren(...listed.map(line));
  $("remark").textContent = answer
    ? remark(asked, known, listed, past)
    : `Choose a user, or add ${noun}s to a session.`;
  $("list-warnings").textContent = (answer?.warnings ?? []).join(". ").replaceAll("`", "");
  showPaging(skip, listed.length, answer && rowsOf(answer).length > PAGE);
  showPast(past);
  if (!$("map-card").hidden) map.show({ listed, past, about, here: point, withinKm, frame: asked.frame });
}

function askForList({ list, relation, subject, uses, user, hour, day, point }, session, filters, call) {
  if (relation) return call(`/${relation}`, { item: subject, ...filters });
  if (list !== "popular" && !user && !session.length) return null;
  const recent = uses.includes("recent") && session.length ? { recent: session } : {};
  return call("/recommend", {
    ...(user ? { user, ...recent } : { history: session }),
    ...(hour !== null && { hour }),
    ...(day && { weekday: day }),
    ...(day && hour === null && { hour: model.example.hour }),
    ...(point && uses.includes("here") && { here: point }),
    ...SEEN_OPTIONS[list],
    ...filters,
    explain: model.explains,
  });
}

const clock = (hour) => (hour === null ? "" : `${String(hour).padStart(2, "0")}:00`);

function title({ list, relation, subject }, about) {
  if (!relation) return titles()[list];
  const name = about ? labelOf(about) : subject;
  return relation === "similar" ? `Like ${name}` : `${model.together} with ${name}`;
}

/** Say whom the list is for, and what it rests on. */
function remark({ list, relation, uses, user, hour, day, point }, session, listed, past) {
  const stranger = user && !past.length && !relation ? `The model has no history of ${user}. ` : "";
  if (!listed.length) return `${stranger}No ${noun} fits these choices.`;
  if (relation) return "";
  const when = `${day ? ` on ${day}` : ""}${hour === null ? "" : ` at ${clock(hour)}`}`;
  if (list === "popular") return `For anyone${when}.`;
  if (listed[0].fallback) {
    const unknown = user ? `The model has not seen ${user}` : "The model cannot use this session";
    return `${unknown}, so this list is not personal.`;
  }
  const after = session.length && (!user || uses.includes("recent")) ? ", after this session" : "";
  return `${stranger}For ${user || "a new user"}${when}${after}${point && uses.includes("here") ? ", from the chosen point" : ""}.`;
}

function line(row) {
  const distance = typeof row.distance_km === "number" && `${row.distance_km.toFixed(1)} km away`;
  const facts = [row.name ? (row.category ?? idOf(row)) : row.category && idOf(row), distance].filter(Boolean);
  const parts = [
    element("span", { className: "rank" }, row.rank),
    element("span", {}, element("b", {}, labelOf(row)), " ", element("small", {}, facts.join(" · "))),
    element("small", { className: "reason" }, row.reason ?? ""),
  ];
  const button = { type: "button", title: "Show similar ones", onclick: () => showSimilar(idOf(row)) };
  const item = element("li", {}, element("button", button, ...parts));
  for (const type of ["pointerenter", "focusin"]) item.addEventListener(type, () => map?.light(row.rank));
  for (const type of ["pointerleave", "focusout"]) item.addEventListener(type, () => map?.light(null));
  return item;
}

function showSession(ids, rows) {
  const remove = (at) => chooseQuery({ recent: ids.toSpliced(at, 1) });
  const text = (id, at) => (rows[at] ? labelOf(rows[at]) : `${id} (no such ${noun})`);
  $("session").replaceChildren(...ids.map((id, at) => chip(text(id, at), () => remove(at))));
  $("session").hidden = $("session-choice").hidden;
}

function showPaging(skip, length, hasMore) {
  $("earlier").hidden = !skip;
  $("later").hidden = !hasMore;
  const range = `${skip + 1} to ${skip + length}`;
  $("extent").textContent = length ? `${range}${hasMore ? " of a longer list" : `, and there are no more`}.` : "";
}

function showPast(past) {
  const item = (row) => {
    const button = element("button", { type: "button", onclick: () => showSimilar(idOf(row)) }, labelOf(row));
    return element("li", {}, button, element("small", {}, `${count(row.checkins ?? row.events)} ×`));
  };
  $("past").replaceChildren(...past.slice(0, MOST_PAST).map(item));
  if (past.length > MOST_PAST)
    $("past").append(element("li", { className: "soft" }, `The ${MOST_PAST} most frequent of ${count(past.length)}.`));
  $("past-details").hidden = !past.length;
}

async function findItems(text, signal) {
  const answer = await ask(route(model.name, search(text)), null, signal);
  const option = (row) => ({
    value: idOf(row),
    label: labelOf(row),
    detail: (row.name ?? row.category) && idOf(row),
    exact: row.exact,
  });
  return { options: rowsOf(answer).map(option), total: answer.total };
}

async function findUsers(prefix, signal) {
  const { users, total } = await ask(route(model.name, `/users?${new URLSearchParams({ prefix })}`), null, signal);
  return { options: users.map((user) => ({ value: user, label: user })), total };
}

const pickUser = (user) => {
  userPicker.show(user);
  chooseQuery({ user });
};
const userPicker = new Picker($("user"), { find: findUsers, onPick: pickUser, takesAnyText: true });
new Picker($("add"), { find: findItems, onPick: (id) => chooseQuery({ recent: [...state().getAll("recent"), id] }) });
new Picker($("look-up"), { find: findItems, onPick: showSimilar });

on("list", "input", () => chooseQuery({ list: $("list").value }));
on("day", "input", () => choose({ day: $("day").value || null }));
// One drag of the slider is one step for Back.
let isDragging = false;
on("hour", "input", () => {
  choose({ hour: $("hour").value }, !isDragging);
  isDragging = true;
});
on("hour", "change", () => {
  isDragging = false;
});
on("within", "input", () => choose({ within: $("within").value || null }));
on("anywhere", "click", () => choose({ here: null, within: null }));
on("list-back", "click", () => chooseQuery({}));
on("relation", "click", () => choose({ similar: state().get("together"), together: state().get("similar") }));
on("earlier", "click", () => choose({ skip: Math.max(Number(state().get("skip")) - PAGE, 0) || null }));
on("later", "click", () => choose({ skip: Number(state().get("skip")) + PAGE }));
// Not in the address: a link must not make anyone's browser call another host.
on("tiles", "change", () => {
  $("tiles-problem").textContent = "";
  map.showTiles($("tiles").checked);
});
