// A text box with suggestions, in which a person picks one user, item or place.

import { latestOnly } from "./api.js";
import { count, element } from "./dom.js";

export class Picker {
  #input;
  #list;
  #note;
  #options = [];
  #active = -1;
  #shown = ""; // What the view last put in the box.
  #latest = latestOnly();
  #find;
  #onPick;

  /**
   * `find(text, signal)` gives `{ options, total }`. An option has a `value`, a `label`, a `detail`, and is `exact`
   * if the text names it in full. `takesAnyText` lets Enter pick the text itself, as for a user who is new.
   */
  constructor(input, { find, onPick, takesAnyText = false }) {
    this.#input = input;
    this.#find = find;
    this.#onPick = onPick;
    this.#list = element("ul", { id: `${input.id}-options`, role: "listbox", tabIndex: -1 });
    this.#list.setAttribute("aria-label", "Suggestions");
    this.#note = element("p", { className: "soft", role: "status" });
    const popup = element("div", { className: "suggestions", hidden: true }, this.#list, this.#note);
    input.after(popup);
    Object.assign(input, { role: "combobox", ariaExpanded: "false", autocomplete: "off", spellcheck: false });
    input.setAttribute("aria-controls", this.#list.id);

    input.addEventListener("input", () => this.#suggest());
    input.addEventListener("click", () => this.#suggest());
    input.addEventListener("blur", () => {
      this.close();
      if (takesAnyText && input.value.trim() !== this.#shown) onPick(input.value.trim());
    });
    popup.addEventListener("mousedown", (event) => event.preventDefault()); // The box keeps the focus.
    input.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.close();
      else if (event.key === "ArrowDown") this.#move(1);
      else if (event.key === "ArrowUp") this.#move(-1);
      else if (event.key !== "Enter" || event.isComposing) return;
      else if (this.#active >= 0) this.#pick(this.#options[this.#active].value);
      else if (takesAnyText) this.#pick(input.value.trim());
      else this.#pickIfClear();
      event.preventDefault();
    });
  }

  /** Show the view's own value, unless a person is in the middle of typing another. */
  show(text) {
    const isTyping = document.activeElement === this.#input && this.#input.value !== this.#shown;
    if (!isTyping || text !== this.#shown) this.#input.value = text;
    this.#shown = text;
  }

  close() {
    this.#latest(() => {});
    this.#draw([], "");
  }

  #pick(value) {
    this.close();
    this.#input.value = "";
    this.#onPick(value);
    this.#input.value = this.#shown;
  }

  /** Suggestions are a convenience, so a failure only removes them. */
  #search(then) {
    const text = this.#input.value.trim().toWellFormed();
    this.#latest((signal) =>
      this.#find(text, signal).then(
        (found) => then(found, text),
        () => signal.aborted || this.#draw([], ""),
      ),
    );
  }

  #suggest() {
    this.#active = -1;
    this.#search(({ options, total }, text) => this.#draw(options, note(options, total, text)));
  }

  /** Take the one thing that the text names. If it could be several, the person chooses. */
  #pickIfClear() {
    if (!this.#input.value.trim()) return;
    this.#search(({ options, total }, text) => {
      const exact = options.filter((option) => option.exact);
      if (exact.length === 1 || total === 1) this.#pick((exact[0] ?? options[0]).value);
      else this.#draw(options, `${total ? "Several match: choose one. " : ""}${note(options, total, text)}`);
    });
  }

  #move(step) {
    if (!this.#options.length) return this.#suggest();
    const size = this.#options.length;
    this.#active = (Math.max(this.#active, step < 0 ? 0 : -1) + step + size) % size;
    for (const [at, line] of [...this.#list.children].entries()) line.ariaSelected = String(at === this.#active);
    const line = this.#list.children[this.#active];
    this.#input.setAttribute("aria-activedescendant", line.id);
    line.scrollIntoView({ block: "nearest" });
  }

  #draw(options, text) {
    this.#options = options;
    this.#active = -1;
    const line = ({ value, label, detail }, at) => {
      const properties = { id: `${this.#list.id}-${at}`, role: "option", onclick: () => this.#pick(value) };
      return element("li", properties, label, element("small", {}, detail ?? ""));
    };
    this.#list.replaceChildren(...options.map(line));
    this.#note.textContent = text;
    this.#list.parentElement.hidden = !options.length && !text;
    this.#input.ariaExpanded = String(options.length > 0);
    this.#input.removeAttribute("aria-activedescendant");
  }
}

function note(options, total, text) {
  if (!total) return text ? "Nothing matches." : "";
  return total > options.length ? `The first ${options.length} of ${count(total)}.` : "";
}
