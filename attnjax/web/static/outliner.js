// Proposes a lesion's outline from clicks. One outside the proposal adds to it, and one inside takes from it.

import { $, el, fill, place } from "./dom.js";
import { outlined } from "./marks.js";
import { ask } from "./server.js";

const DOUBLE_CLICK = 400; // Milliseconds.

export class Outliner {
  /** The outlines that wait to be accepted. */
  proposal = [];
  isWaiting = false;
  #clicks = [];
  #accepted = [];
  #last = null;

  /** `onChange` hears whenever the proposal changes. */
  constructor(viewer, onChange) {
    Object.assign(this, { viewer, onChange, layer: $(".drawn", viewer.root) });
  }

  /** Whether a box holds a click that added to the proposal. */
  covers([left, top, right, bottom]) {
    return this.#clicks.some(([x, y, adds]) => adds && left <= x && x <= right && top <= y && y <= bottom);
  }

  show(accepted = this.#accepted) {
    this.#accepted = accepted;
    const { size } = this.viewer;
    fill(this.layer, outlined(accepted, size), outlined(this.proposal, size, "proposal"),
      this.#clicks.map(([x, y, adds]) => place(el("i", { className: adds ? "adds" : "takes" }), [x, y, x, y], size)));
  }

  clear() {
    [this.#clicks, this.proposal, this.isWaiting] = [[], [], false];
    this.show();
  }

  async click(path, event) {
    const { timeStamp, clientX, clientY, shiftKey } = event;
    const last = this.#last;
    this.#last = event;
    if (last && timeStamp - last.timeStamp < DOUBLE_CLICK && Math.hypot(clientX - last.clientX, clientY - last.clientY) < 5) return;
    await this.add(path, this.viewer.pixelAt(event), shiftKey);
  }

  async add(path, [x, y], takes = false) {
    if (!(x >= 0 && y >= 0 && x <= this.viewer.size[0] && y <= this.viewer.size[1])) return;
    const isInside = [...this.layer.querySelectorAll(".proposal path")].some((shape) => shape.isPointInFill(new DOMPoint(x, y)));
    const clicks = this.#clicks = [...this.#clicks, [x, y, !this.#clicks.length || !(takes || isInside)]];
    this.isWaiting = true;
    this.show();
    this.onChange();
    try {
      const { outlines } = await ask(`${path}/outline`, "POST", { clicks });
      if (clicks === this.#clicks) this.proposal = outlines; // Or else it was overtaken, or cleared.
    } finally {
      if (clicks === this.#clicks) this.isWaiting = false;
      this.show();
      this.onChange();
    }
  }
}
