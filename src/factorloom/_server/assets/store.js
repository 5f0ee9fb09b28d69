// The page's one state. It is the address's fragment, so a reload or a copied link gives the same view.

const listeners = [];
const announce = () => {
  for (const listener of listeners) listener();
};

export const state = () => new URLSearchParams(location.hash.slice(1));
export const subscribe = (listener) => listeners.push(listener);

/** Write to the address, and say whether that changed it. null removes a name, and a list repeats it. */
function write(changes, { step = false, from = state() } = {}) {
  for (const [name, value] of Object.entries(changes)) {
    from.delete(name);
    for (const each of [value ?? []].flat()) from.append(name, each);
  }
  from.sort();
  const before = state();
  before.sort();
  if (String(from) === String(before)) return false;
  history[step ? "pushState" : "replaceState"](null, "", `#${from}`);
  return true;
}

/** Change the view. A `step` can be undone with the browser's Back. */
export function change(changes, options) {
  const isChanged = write(changes, options);
  if (isChanged) announce();
  return isChanged;
}

/** Note in the address what the view already shows, such as a default that a later model might not share. */
export const record = (changes) => write(changes);

export const startAgain = (changes) => change(changes, { step: true, from: new URLSearchParams() });
export const refresh = announce;

addEventListener("popstate", announce);
