// A camera's histogram, clipping and focus, under its picture.

import { byId, element, say } from "./dom.js";

const [WIDTH, HEIGHT] = [256, 30];
const PEAK_HOLD_MS = 10000;

export class Meter {
  #recent = [];

  constructor(figure) {
    [this.histogram, this.focus] = ["Histogram", "Focus"].map((ariaLabel) =>
      Object.assign(element("canvas"), { width: WIDTH, height: HEIGHT, role: "img", ariaLabel }));
    this.exposureText = element("span", "exposure");
    this.focusText = Object.assign(element("span", "focus"), { title: byId("focus-legend").textContent });
    figure.append(element("div", "meter", this.histogram, this.focus, this.exposureText, this.focusText));
  }

  show({ histogram, span, clipped_share: clipped, sharpness }, isTooDark) {
    const tallest = Math.max(...histogram, 1);
    bars(this.histogram, histogram.map((count) => Math.sqrt(count / tallest)), "#4a473f");
    const clipping = isTooDark ? "Too dark" : clipped === null ? "" : `${(100 * clipped).toFixed(1)}% clipped`;
    say(this.exposureText, [(clipped || !span) && clipping, span && `${span.value} ${span.unit}`].filter(Boolean).join(", "));
    this.exposureText.classList.toggle("error", isTooDark || clipped >= 0.01);
    this.#showFocus(sharpness);
  }

  clear() {
    this.#recent = [];
    for (const canvas of [this.histogram, this.focus]) bars(canvas, []);
    for (const text of [this.exposureText, this.focusText]) say(text, "No reading");
  }

  // The last seconds, newest on the right: turn the ring past the peak, then back to it.
  #showFocus(sharpness) {
    const now = performance.now();
    this.#recent = this.#recent.filter(({ at }) => now - at < PEAK_HOLD_MS);
    this.#recent.push({ at: now, value: sharpness ?? 0 });
    const peak = Math.max(...this.#recent.map(({ value }) => value));
    const context = this.focus.getContext("2d");
    context.clearRect(0, 0, WIDTH, HEIGHT);
    Object.assign(context, { strokeStyle: "#0a429e", lineWidth: 2.5, lineJoin: "round" });
    context.beginPath();
    for (const { at, value } of this.#recent) {
      context.lineTo(WIDTH * (1 - (now - at) / PEAK_HOLD_MS), HEIGHT - 2 - (HEIGHT - 8) * value / (peak || 1));
    }
    context.stroke();
    const [value, best] = [sharpness, peak].map((share) => Math.round(100 * share));
    say(this.focusText, sharpness === null ? "No edges to focus on" : `Focus ${value}, best ${best}`);
  }
}

function bars(canvas, heights, colour) {
  const context = canvas.getContext("2d");
  const width = WIDTH / heights.length;
  context.clearRect(0, 0, WIDTH, HEIGHT);
  context.fillStyle = colour;
  heights.forEach((height, index) => context.fillRect(index * width, HEIGHT, width, -height * HEIGHT));
}
