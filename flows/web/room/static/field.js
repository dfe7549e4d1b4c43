// A section of the report. A copy of its text behind it highlights the model's sentences, and shows
// the ending that Tab would give the sentence.

import { element } from "./page.js";

const FEWEST_LETTERS = 2;

export class Field {
  marks = []; // The model's sentences.
  sentences = []; // The site's earlier sentences, the commonest first.
  #ending = "";

  constructor(area, onedit) {
    Object.assign(this, { area, backdrop: area.previousElementSibling });
    area.oninput = (event) => {
      this.#draw(event.inputType === "insertText" ? this.#findEnding() : "");
      onedit();
    };
    area.onkeydown = (event) => {
      if (!this.#ending || event.key === "Shift") return;
      const ending = this.#ending;
      this.#draw();
      if (event.key !== "Tab" || event.shiftKey || area.readOnly) return;
      event.preventDefault();
      // Unlike setting the value, this leaves Ctrl+Z working.
      document.execCommand("insertText", false, `${ending} `);
    };
    area.onblur = area.onpointerdown = () => this.#draw();
    area.onscroll = () => (this.backdrop.scrollTop = area.scrollTop);
    new ResizeObserver(() => this.#draw()).observe(area);
  }

  get text() {
    return this.area.value;
  }

  set text(text) {
    if (this.area.value !== text) this.area.value = text;
    this.#draw(text === this.drawn ? this.#ending : "");
  }

  /** An ending is offered only where no word of the same sentence follows the cursor. */
  #findEnding() {
    const { value, selectionStart: at } = this.area;
    const typed = value.slice(0, at).split(/[.!?]\s+|\n/).at(-1).trimStart().toLowerCase();
    if (typed.length < FEWEST_LETTERS || !/^(?: *\n| *$| ?[A-Z])/.test(value.slice(at))) return "";
    return this.sentences.find((sentence) => sentence.toLowerCase().startsWith(typed))?.slice(typed.length) ?? "";
  }

  #draw(ending = "") {
    const { area, backdrop, text } = this;
    [this.#ending, this.drawn] = [ending, text];
    const at = ending ? area.selectionStart : text.length;
    // Within a line, the ending would lie over the text that follows, so it floats under the cursor.
    const floats = /^.*\S/.test(text.slice(at));
    const hint = element("span", { className: floats ? "ending floating" : "ending" }, element("span", {}, floats ? "…" : "", ending, " ⇥"));
    backdrop.replaceChildren(...this.#highlight(text.slice(0, at)), ending && hint, ...this.#highlight(text.slice(at)), "\n");
    backdrop.style.width = `${area.clientWidth + 2}px`; // Without any scroll bar, so that lines break alike.
    backdrop.scrollTop = area.scrollTop;
  }

  #highlight(text) {
    if (!this.marks.length) return [text];
    const escaped = this.marks.map((mark) => mark.replace(/[^\w ]/g, "\\$&"));
    return text.split(new RegExp(`(${escaped.join("|")})`)).map((part, n) => (n % 2 ? element("mark", {}, part) : part));
  }
}
