// An item model: the list for a user or for a typed history, and items like one of those.

import { route, suggest } from "./api.js";
import { $, count, element, listLine, on } from "./dom.js";
import { change, state } from "./store.js";

let model;

const choose = (changes, options) => change({ model: model.name, similar: null, called: null, ...changes }, options);
const search = (text) => `/items?${new URLSearchParams({ text })}`;

export function open(opened) {
  model = opened;
  return `${model.model}, from ${count(model.events)} events of ${count(model.users)} users with ${count(model.items)} items`;
}

export async function update(view, call) {
  const [liked, similar] = [view.getAll("liked"), view.get("similar")];
  const user = liked.length ? "" : (view.get("user") ?? model.example.user ?? "");
  $("item-user").value = user;
  $("items-back").hidden = !similar;
  $("items-title").textContent = similar ? `Like ${view.get("called") ?? similar}` : "Recommended";
  const found = (await Promise.all(liked.map((text) => call(search(text))))).map(({ items }) => items[0]);
  $("history").replaceChildren(...liked.map((text, at) => chip(text, found[at], liked)));
  const history = found.filter(Boolean).map(({ item }) => item);
  const query = history.length ? { history } : user && { user };
  let items = [];
  if (similar) ({ items } = await call("/similar", { item: similar }));
  else if (query) ({ items } = await call("/recommend", { ...query, explain: true }));
  const hadFocus = $("item-list").contains(document.activeElement);
  $("item-list").replaceChildren(...items.map(line));
  if (hadFocus) $("item-list").querySelector("button")?.focus();
  $("item-remark").textContent = similar ? "" : remark(query, items);
}

function remark(query, items) {
  if (!query) return "Choose a user, or type items that a new one liked.";
  if (items[0]?.fallback) return "The model has not seen this user: these items are popular.";
  return query.user ? `For ${query.user}.` : "For a new user with this history.";
}

function chip(text, found, liked) {
  const name = found ? (found.name ?? found.item) : `${text} (no such item)`;
  const onclick = () => choose({ liked: liked.filter((each) => each !== text) });
  return element("li", {}, element("button", { type: "button", ariaLabel: `Remove ${name}`, onclick }, `${name} ×`));
}

function line({ rank, item, name, reason }) {
  const onclick = () => choose({ similar: item, called: name ?? item }, { step: true });
  return listLine({ rank, title: name ?? item, facts: [name && item], reason, onclick });
}

function readHistory() {
  const typed = $("liked")
    .value.split(",")
    .map((text) => text.trim())
    .filter(Boolean);
  $("liked").value = "";
  if (typed.length) choose({ liked: [...new Set([...state().getAll("liked"), ...typed])] });
  return typed.length;
}

const readUser = () => choose({ user: $("item-user").value.trim(), liked: null });
suggest(
  $("item-user"),
  (prefix) => route(model.name, `/users?prefix=${prefix}`),
  ({ users }) => users.map((user) => new Option("", user)),
);
suggest(
  $("liked"),
  (text) => route(model.name, `/items?text=${text}`),
  ({ items }) => items.map(({ item, name }) => new Option(name ?? "", item)),
);
on("item-query", "submit", () => readHistory() || !$("item-user").value || readUser());
on("item-user", "change", readUser);
on("item-user", "input", () => $("item-user").value || readUser());
on("items-back", "click", () => choose({}, { step: true }));
