// Draws, moves, resizes and deletes boxes: [left, top, right, bottom] in the original's pixels.

import { $, el, fill, place } from "./dom.js";
import { ARROWS, clamp } from "./viewer.js";

const CORNERS = ["0,1", "2,1", "0,3", "2,3"]; // Which of a box's numbers each handle moves.
const SLIP = { touch: 12, other: 5 }; // A pointer that moves fewer of the screen's pixels has only tapped.

export class BoxEditor {
  #boxes = [];
  #selected = -1;
  #drawn = null;

  /** `onChange` gets each finished edit, and answers by calling `show`. */
  constructor(viewer, { onChange, onSelect, onTap }) {
    Object.assign(this, { viewer, onChange, onSelect, onTap, layer: $(".boxes", viewer.root) });
    viewer.port.classList.add("drawing");
    viewer.onPress = (event) => this.#drag(event);
  }

  get hasSelection() {
    return this.#selected >= 0;
  }

  /** The same boxes leave the layer alone, so that news from the server disturbs no drag. */
  show(boxes) {
    const drawn = JSON.stringify([boxes, this.viewer.size]);
    if (drawn === this.#drawn) return;
    this.#drawn = drawn;
    this.viewer.cancelDrag();
    const hadFocus = this.layer.contains(document.activeElement);
    this.#boxes = boxes;
    fill(this.layer, boxes.map((box, index) => this.#element(box, index)));
    this.#highlight(this.#selected < boxes.length ? this.#selected : -1);
    if (hadFocus) this.#focus();
  }

  letGo() {
    if (this.layer.contains(document.activeElement)) this.viewer.port.focus({ preventScroll: true });
    this.#select(-1);
  }

  add() {
    const { middle: [x, y], span } = this.viewer.inSight;
    const half = Math.max(span / 8, 1);
    this.#put(this.#boxes.length, this.#inside([x - half, y - half, x + half, y + half]));
    this.#focus();
  }

  remove() {
    const index = this.#selected;
    if (index < 0) return;
    this.#select(-1);
    this.onChange(this.#boxes.toSpliced(index, 1));
    this.#focus();
  }

  /** Says whether the key moved or resized a box. */
  takeKey(key, isResizing) {
    const box = this.#boxes[this.#selected];
    if (!box || !(key in ARROWS)) return false;
    const step = Math.max(1, Math.round(this.viewer.inSight.span / 100));
    const [x, y] = ARROWS[key].map((direction) => direction * step);
    const resized = [box[0], box[1], Math.max(box[2] + x, box[0] + 1), Math.max(box[3] + y, box[1] + 1)];
    this.#put(this.#selected, isResizing ? this.#inside(resized) : this.#shifted(box, [x, y]));
    return true;
  }

  #element(box, index) {
    const handles = CORNERS.map((corner) => {
      const handle = el("i");
      handle.dataset.corner = corner;
      return handle;
    });
    const [left, top, right, bottom] = box.map(Math.round);
    const ariaLabel = `Box ${index + 1}, from ${left}, ${top} to ${right}, ${bottom}`;
    const properties = { className: "box", tabIndex: 0, role: "group", ariaLabel };
    const element = el("div", { ...properties, listeners: { focus: () => this.#select(index) } }, handles);
    return place(element, box, this.viewer.size);
  }

  #drag(press) {
    const start = this.viewer.pixelAt(press);
    const found = [...this.layer.children].indexOf(press.target.closest(".box"));
    const index = found < 0 ? this.#boxes.length : found;
    const before = this.#boxes[found] ?? [...start, ...start];
    const corner = found < 0 ? "2,3" : press.target.dataset.corner;
    // A tap that selects a box, or lets go of one, does nothing else.
    const onlySelects = found !== this.#selected;
    let after = null;
    this.#select(found);
    const move = (event) => {
      const moved = Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY);
      if (!after && moved < (SLIP[press.pointerType] ?? SLIP.other)) return;
      const by = this.viewer.pixelAt(event).map((pixel, axis) => pixel - start[axis]);
      const moving = corner?.split(",").map(Number);
      after = corner
        ? this.#inside(before.map((side, n) => side + (moving.includes(n) ? by[n % 2] : 0)))
        : this.#shifted(before, by);
      if (!this.layer.children[index]) this.layer.append(this.#element(after, index));
      place(this.layer.children[index], after, this.viewer.size);
    };
    const cancel = () => {
      if (!after) return;
      if (found < 0) this.layer.children[index].remove();
      else place(this.layer.children[index], before, this.viewer.size);
    };
    const end = () => {
      if (!after) return onlySelects || this.onTap(press);
      cancel(); // What is kept of it comes back through `show`.
      if (after[0] < after[2] && after[1] < after[3]) this.#put(index, after);
    };
    return { move, cancel, end };
  }

  #inside(box) {
    const [a, b, c, d] = box.map((side, n) => clamp(Math.round(side), 0, this.viewer.size[n % 2]));
    return [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)];
  }

  /** At the image's edge it stops, and keeps its size. */
  #shifted(box, by) {
    const fitting = by.map((step, n) => clamp(step, -box[n], this.viewer.size[n] - box[n + 2]));
    return this.#inside(box.map((side, n) => side + Math.round(fitting[n % 2])));
  }

  #put(index, box) {
    this.#selected = index;
    this.onChange(this.#boxes.toSpliced(index, 1, box));
  }

  #select(index) {
    this.#highlight(index);
    this.onSelect();
  }

  #highlight(index) {
    this.#selected = index;
    [...this.layer.children].forEach((box, n) => box.classList.toggle("selected", n === index));
  }

  #focus() {
    (this.layer.children[this.#selected] ?? this.viewer.port).focus({ preventScroll: true });
  }
}
