// The page's one state. It is the address's fragment, so a reload or a copied link gives the same view.

const listeners = [];
const announce = () => {
  for (const listener of listeners) listener();
};

export const state = () => new URLSearchParams(location.hash.slice(1));
export const subscribe = (listener) => listeners.push(listener);

/** null removes a name, and a list repeats it. A `step` can be undone with the browser's Back. */
export function change(changes, { step = false, from = state() } = {}) {
  for (const [name, value] of Object.entries(changes)) {
    from.delete(name);
    for (const each of [value ?? []].flat()) from.append(name, each);
  }
  if (String(from) === String(state())) return;
  history[step ? "pushState" : "replaceState"](null, "", `#${from}`);
  announce();
}

export const startAgain = (changes) => change(changes, { step: true, from: new URLSearchParams() });
export const refresh = announce;

addEventListener("popstate", announce);
