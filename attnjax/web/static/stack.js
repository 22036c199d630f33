// An exam's images, one at a time, above a strip that shows each one's score and whether it is marked.

import { $, on, percent } from "./dom.js";
import { ask, pause } from "./server.js";
import { clamp, decoded } from "./viewer.js";

const STEPS = { ArrowUp: -1, ArrowLeft: -1, PageUp: -1, ArrowDown: 1, ArrowRight: 1, PageDown: 1, Home: -Infinity, End: Infinity };
const NOTCH = 40; // Pixels of scrolling. A touchpad sends many small steps.
const RESTING = 50; // Milliseconds on an image before its attention is asked for, which may run the model.

export class Stack {
  /** Of the image that is on the screen. */
  place = 0;
  #exam = null;
  #wanted = 0;
  #loading = null;
  #scrolled = 0;

  /** `onShow` is called when another image is on the screen, and `onDetails` with its maps. */
  constructor(viewer, { onShow, onDetails }) {
    Object.assign(this, { viewer, onShow, onDetails, root: $(".stack", viewer.root), strip: $(".strip", viewer.root) });
    viewer.onWheel = (event) => this.#scroll(event);
    on(this.strip, "wheel", (event) => this.#scroll(event) && event.preventDefault());
    on(this.strip, "pointerdown", (event) => {
      this.strip.setPointerCapture(event.pointerId);
      this.#point(event);
    });
    on(this.strip, "pointermove", (event) => this.strip.hasPointerCapture(event.pointerId) && this.#point(event));
    on($(".previous", this.root), "click", () => this.go(this.#wanted - 1));
    on($(".next", this.root), "click", () => this.go(this.#wanted + 1));
    on($(".key", this.root), "click", () => this.go(this.#exam.key));
  }

  /** The viewer already shows the image at `place`. With no exam, the strip is hidden. */
  open(path, exam, place = exam?.key ?? 0) {
    this.#exam = exam && { ...exam, path };
    this.place = this.#wanted = place;
    this.root.hidden = !exam;
    if (!exam) return;
    this.strip.ariaValueMax = exam.images.length;
    $("svg", this.strip).setAttribute("viewBox", `0 0 ${exam.images.length} 100`);
    this.#bars(".scores", exam.images.map(({ score }) => Math.max(76 * score, 2)), 80);
    this.mark(exam.images.map((image) => image.is_marked));
    this.#showPlace();
  }

  mark(areMarked) {
    this.#bars(".marked", areMarked.map((isMarked) => isMarked && 15), 100);
  }

  /** Says whether the key was one of the stack's. */
  takeKey(key) {
    if (!this.#exam || !(key in STEPS || key === "k")) return false;
    this.go(key === "k" ? this.#exam.key : this.#wanted + STEPS[key]);
    return true;
  }

  /** One picture loads at a time, so a fast wheel passes over those in between. */
  async go(place) {
    this.#wanted = clamp(place, 0, this.#exam.images.length - 1);
    this.#loading ??= this.#catchUp().finally(() => (this.#loading = null));
    await this.#loading;
  }

  async #catchUp() {
    do await (this.place !== this.#wanted && this.#load(this.#exam, this.#wanted));
    while (this.#exam && this.place !== this.#wanted);
  }

  async #load(exam, place) {
    const layers = await decoded({ picture: `/api/${exam.path}/${place}/picture` });
    if (exam !== this.#exam) return;
    this.place = place;
    this.viewer.turn(exam.images[place].size, layers);
    this.#showPlace();
    this.onShow(Boolean(layers.picture));
    this.#addDetails(exam, place);
  }

  async #addDetails(exam, place) {
    const isShown = () => exam === this.#exam && place === this.place;
    await pause(RESTING);
    if (!isShown()) return;
    const details = await ask(`${exam.path}/${place}`);
    const layers = await decoded(details);
    if (!isShown()) return;
    this.viewer.overlay(layers);
    this.onDetails(details);
  }

  #scroll({ deltaY, deltaMode, ctrlKey, metaKey }) {
    if (!this.#exam || ctrlKey || metaKey) return false; // A touchpad's pinch comes with Ctrl too.
    this.#scrolled += deltaMode ? NOTCH * deltaY : deltaY;
    if (Math.abs(this.#scrolled) >= NOTCH) {
      this.go(this.#wanted + Math.sign(this.#scrolled));
      this.#scrolled = 0;
    }
    return true;
  }

  #point({ clientX }) {
    const { left, width } = this.strip.getBoundingClientRect();
    this.go(Math.floor(((clientX - left) / width) * this.#exam.images.length));
  }

  #bars(selector, heights, base) {
    const bars = heights.map((height, place) => (height ? `M${place + 0.06} ${base}v${-height}h.88v${height}z` : ""));
    $(selector, this.strip).setAttribute("d", bars.join(""));
  }

  #showPlace() {
    const { images, key, meaning } = this.#exam;
    const { score } = images[this.place];
    const where = `Image ${this.place + 1} of ${images.length}${this.place === key ? ", the key image" : ""}`;
    $(".where", this.root).textContent = this.strip.ariaValueText = where;
    $(".score", this.root).textContent = score == null ? "Not scored" : `Chance of ${meaning} in it: ${percent(score)}`;
    this.strip.ariaValueNow = this.place + 1;
    $(".here", this.strip).setAttribute("x", this.place);
  }
}
