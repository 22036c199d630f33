// An image under its attention map, with opacity, zoom and pan. It knows the original's pixels.

import { $, fill, on, option } from "./dom.js";

const MOST_ZOOM = 32;
export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** From the addresses of a picture and its maps to images that are ready to be shown, or null. */
export async function decoded({ picture, heat = {} }) {
  const load = (src) => {
    const image = src && Object.assign(new Image(), { src });
    return image?.decode().then(() => image, () => null);
  };
  const maps = Promise.all(Object.entries(heat).map(async ([name, src]) => [name, await load(src)]));
  return { picture: await load(picture), heat: new Map(await maps) };
}

export class Viewer {
  size = [1, 1];
  /** Takes a press, and gives the {move, end, cancel} of a drag, or nothing to pan instead. */
  onPress = () => null;
  /** Says whether it takes a turn of the wheel, which otherwise zooms. */
  onWheel = () => false;
  #zoom = 1;
  #centre = [0.5, 0.5]; // The share of the image that lies at the middle of the viewport.
  #pointers = new Map();
  #drag = null;
  #maps = new Map(); // Each of several findings has its own.

  /** With `startsPlain`, each image comes without its map. */
  constructor(root, { startsPlain = false } = {}) {
    Object.assign(this, { root, startsPlain, port: $(".viewport", root), stage: $(".stage", root) });
    const slider = $(".opacity", root);
    on(slider, "input", () => this.#setOpacity(slider.value));
    on($(".map", root), "click", () => this.#toggleMap());
    on($(".finding", root), "change", () => {
      this.#showMap();
      if (!Number(slider.value)) this.#toggleMap();
      this.port.focus({ preventScroll: true });
    });
    on($(".in", root), "click", () => this.#zoomBy(1.5));
    on($(".out", root), "click", () => this.#zoomBy(1 / 1.5));
    on($(".fit", root), "click", () => this.#zoomBy(0));
    on(this.port, "wheel", (event) => {
      event.preventDefault();
      if (!this.onWheel(event)) this.#zoomBy(Math.exp(-clamp(event.deltaY, -100, 100) / 400), event);
    });
    on(this.port, "contextmenu", (event) => event.preventDefault());
    // Or a quick stroke counts as a fling, and the browser swallows the tap that follows it.
    on(this.port, "touchmove", (event) => event.preventDefault(), { passive: false });
    on(this.port, "pointerdown", (event) => this.#press(event));
    on(this.port, "pointermove", (event) => this.#move(event));
    on(this.port, "pointerup", (event) => this.#release(event, "end"));
    on(this.port, "pointercancel", (event) => this.#release(event, "cancel"));
    new ResizeObserver(() => this.#layOut()).observe(this.port);
  }

  /** `layers` come from `decoded`, so that they all appear at once, and in this very frame. */
  show(size, layers = {}) {
    if (this.startsPlain) this.#setOpacity(0);
    this.turn(size, layers);
    this.#zoomBy(0);
  }

  /** To another image of the same exam, at the same zoom and place. */
  turn(size, layers) {
    this.cancelDrag();
    this.size = size;
    this.#setLayer("picture", layers.picture);
    this.overlay(layers);
    this.#layOut();
  }

  overlay({ heat = new Map() }) {
    const choice = $(".finding", this.root);
    if (heat.size > 1 && choice.hidden) {
      fill(choice, [...heat.keys()].sort().map((name) => option(name, name || "Any finding")));
      choice.hidden = false;
    }
    this.#maps = heat;
    this.#showMap();
  }

  /** Where a pointer is, in the original's pixels. */
  pixelAt({ clientX, clientY }) {
    const { left, top, width, height } = this.stage.getBoundingClientRect();
    return [((clientX - left) / width) * this.size[0], ((clientY - top) / height) * this.size[1]];
  }

  /** The original's pixel at the middle of the view, and how many the view's shorter side spans. */
  get inSight() {
    const middle = this.#centre.map((share, axis) => share * this.size[axis]);
    return { middle, span: Math.min(...this.size) / this.#zoom };
  }

  /** Says whether the key was one of the viewer's. */
  takeKey(key) {
    const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5, 0: 0 }[key];
    if (factor !== undefined) this.#zoomBy(factor);
    else if (key in ARROWS) this.#pan(...ARROWS[key].map((step) => -40 * step));
    else if (key === "m") this.#toggleMap();
    else return false;
    return true;
  }

  /** On a phone the buttons lie below the image, which may have scrolled out of sight. */
  reveal() {
    this.root.scrollIntoView({ block: "nearest" });
  }

  cancelDrag() {
    this.#endDrag("cancel");
  }

  #toggleMap() {
    const slider = $(".opacity", this.root);
    this.#setOpacity(Number(slider.value) ? 0 : slider.defaultValue);
  }

  #showMap() {
    this.#setLayer("heat", this.#maps.get($(".finding", this.root).value));
    this.#setOpacity($(".opacity", this.root).value);
  }

  #setLayer(name, image) {
    const layer = image ?? Object.assign(new Image(), { hidden: true });
    $(`.${name}`, this.root).replaceWith(Object.assign(layer, { className: name, alt: "" }));
  }

  #setOpacity(percent) {
    $(".opacity", this.root).value = percent;
    $(".heat", this.root).style.opacity = percent / 100;
    $(".map", this.root).ariaPressed = percent > 0;
  }

  #press(event) {
    this.port.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, event);
    this.cancelDrag(); // A second finger means a pinch, and no box.
    if (this.#pointers.size === 1 && event.button === 0) this.#drag = this.onPress(event);
  }

  #move(event) {
    const last = this.#pointers.get(event.pointerId);
    if (!last) return;
    const other = [...this.#pointers.values()].find((each) => each !== last);
    this.#pointers.set(event.pointerId, event);
    if (this.#drag) return this.#drag.move(event);
    const share = 1 / this.#pointers.size;
    this.#pan(share * (event.clientX - last.clientX), share * (event.clientY - last.clientY));
    if (other) {
      const apart = (one) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);
      const [clientX, clientY] = ["clientX", "clientY"].map((k) => (event[k] + other[k]) / 2);
      this.#zoomBy((apart(event) + 1) / (apart(last) + 1), { clientX, clientY });
    }
  }

  #release(event, how) {
    this.#pointers.delete(event.pointerId);
    this.#endDrag(how);
  }

  #endDrag(how) {
    const drag = this.#drag;
    this.#drag = null;
    drag?.[how]();
  }

  #pan(...screenPixels) {
    const shown = [this.stage.offsetWidth, this.stage.offsetHeight];
    this.#centre = this.#centre.map((share, axis) => share - screenPixels[axis] / shown[axis]);
    this.#layOut();
  }

  /** What lies under `pointer` stays there. */
  #zoomBy(factor, pointer = null) {
    const zoom = clamp(this.#zoom * factor, 1, MOST_ZOOM);
    if (pointer) {
      const fixed = this.pixelAt(pointer).map((pixel, axis) => pixel / this.size[axis]);
      this.#centre = fixed.map((at, axis) => at + ((this.#centre[axis] - at) * this.#zoom) / zoom);
    }
    this.#zoom = zoom;
    this.#layOut();
  }

  #layOut() {
    const room = [this.port.clientWidth, this.port.clientHeight];
    if (!room[0] || !room[1]) return; // It is hidden, and is laid out when it appears.
    const inner = room.map((side) => side - 24); // A box at the image's edge can still be grasped.
    const scale = this.#zoom * Math.min(inner[0] / this.size[0], inner[1] / this.size[1]);
    const shown = this.size.map((side) => side * scale);
    this.#centre = this.#centre.map((share, axis) => {
      const margin = Math.min(inner[axis] / shown[axis] / 2, 0.5);
      return clamp(share, margin, 1 - margin);
    });
    const corner = room.map((side, axis) => side / 2 - this.#centre[axis] * shown[axis]);
    const [left, top, width, height] = [...corner, ...shown].map((pixels) => `${pixels}px`);
    Object.assign(this.stage.style, { left, top, width, height });
  }
}

/** A page-wide shortcut's key, or nothing if the press belongs to a control or to the browser. */
export function shortcut(event) {
  const { target, key } = event;
  const isUndo = key === "z" && (event.ctrlKey || event.metaKey);
  const isTyping = target.matches("select, textarea, input:not([type=radio], [type=checkbox], [type=range])");
  const isControls = (key === "Enter" && target.matches("button, a, summary")) ||
    (key in ARROWS && target.matches("input"));
  if (isTyping || isControls || $("dialog[open]")) return null;
  if (isUndo) return "u";
  if (event.ctrlKey || event.metaKey || event.altKey) return null;
  return key.length === 1 ? key.toLowerCase() : key;
}
