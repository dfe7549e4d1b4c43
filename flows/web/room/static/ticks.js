// The findings of a campaign with labels, ticked from the keyboard. It stands in for a `Field`, so
// its text is the ticked names, such as "Effusion; Mass?", where the question mark means uncertain.

const NOTHING = "No Finding";

export class Ticks {
  #labels = new Map(); // By name: "" for present, and "?" for uncertain.

  constructor(area, onedit) {
    Object.assign(this, { area, onedit, boxes: [...area.querySelectorAll("input")] });
    for (const box of this.boxes) {
      box.onclick = (event) => (this.#toggle(box.value, event.shiftKey), this.#draw());
    }
    addEventListener("keydown", (event) => {
      const isPlain = !(event.altKey || event.ctrlKey || event.metaKey || event.repeat);
      const box = this.boxes.find(({ dataset }) => dataset.key && dataset.key === event.key.toUpperCase());
      if (!box || !isPlain || !area.offsetParent || document.querySelector("dialog[open]")) return;
      event.preventDefault();
      this.#toggle(box.value, event.shiftKey);
      this.#draw();
    });
  }

  get text() {
    return [...this.#labels].map((label) => label.join("")).join("; ");
  }

  set text(text) {
    const names = text.split("; ").filter(Boolean);
    this.#labels = new Map(names.map((name) => (name.endsWith("?") ? [name.slice(0, -1), "?"] : [name, ""])));
    this.#draw();
  }

  #toggle(name, isUncertain) {
    if (this.area.readOnly) return;
    const mark = isUncertain && name !== NOTHING ? "?" : "";
    const wasSo = this.#labels.get(name) === mark;
    if (name === NOTHING) this.#labels.clear();
    this.#labels.delete(NOTHING);
    if (wasSo) this.#labels.delete(name);
    else this.#labels.set(name, mark);
    this.onedit();
  }

  #draw() {
    for (const box of this.boxes) {
      box.checked = this.#labels.has(box.value);
      box.parentElement.querySelector(".uncertain").hidden = this.#labels.get(box.value) !== "?";
    }
  }
}
