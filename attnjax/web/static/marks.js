// Boxes and outlines on a picture, in the original's pixels.

import { el, fill, place } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";

function svg(tag, attributes) {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** An outline is a list of rings, and a ring is x, y, x, y and so on. */
export function outlined(outlines, size, className = "") {
  const layer = svg("svg", { viewBox: `0 0 ${size.join(" ")}`, preserveAspectRatio: "none", class: `outlines ${className}` });
  fill(layer, outlines.map((rings) => svg("path", { d: rings.map((ring) => `M${ring.join(" ")}Z`).join("") })));
  return layer;
}

/** Of an exam, the first image that a verdict marks, and those marks. Of a single image, itself. */
export function firstMarked(subject, verdict) {
  const marks = verdict?.images?.find(({ boxes, outlines }) => boxes.length || outlines.length);
  if (!marks) return [subject, verdict];
  return [{ ...subject, path: `${subject.path}/${marks.place}`, size: subject.sizes[marks.place] }, marks];
}

/** A small picture with a verdict's marks, and perhaps an attention map. */
export function thumbnail({ path, name, size }, verdict, heat) {
  const stack = el("div", { className: "layers" },
    el("img", { src: `/api/${path}/picture`, alt: name }),
    heat && el("img", { src: heat, alt: "Its attention" }),
    outlined(verdict?.outlines ?? [], size),
    verdict?.boxes.map((box) => place(el("div", { className: "box" }), box, size)));
  stack.style.aspectRatio = size.join("/");
  return stack;
}
