// A live picture that never passes an old frame off as a new one.

import { element, say } from "./dom.js";

export class Tile {
  #drawnAt = -Infinity;
  #cover = null;

  constructor(figure, { tag = "div", staleMs }) {
    this.figure = figure;
    this.layer = figure.dataset.layer;
    this.aside = figure.querySelector(".aside");
    this.staleMs = staleMs;
    this.canvas = element("canvas");
    this.veil = element("span", "veil");
    this.picture = element(tag, "picture", this.canvas, this.veil);
    figure.append(this.picture);
    setInterval(() => this.#refresh(), 200);
  }

  // `mark` draws on top of the frame.
  draw(bitmap, mark) {
    const { canvas } = this;
    const scale = mark ? 640 / bitmap.width : 1;
    const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.round(side * scale));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d", { alpha: false });
    context.drawImage(bitmap, 0, 0, width, height);
    bitmap.close();
    mark?.(context, width, height);
    this.#drawnAt = performance.now();
    this.#refresh();
  }

  // Hides the picture whatever its age; null lifts that.
  cover(cover) {
    if (cover) this.#drawnAt = -Infinity;
    this.#cover = cover;
    this.#refresh();
  }

  #refresh() {
    const cover = this.#cover;
    this.veil.hidden = !cover && performance.now() - this.#drawnAt < this.staleMs;
    this.veil.classList.toggle("bad", Boolean(cover?.isLost));
    say(this.veil, this.veil.hidden ? "" : cover?.text ?? "Waiting for a picture");
  }
}

// What hides a layer, given the rig's status, which is null while the server is lost.
export function coverFor(layer, rig) {
  if (!rig) return { text: "No connection", isLost: true };
  const lost = ["visible", "thermal"].filter((band) => rig.cameras[band].state !== "live");
  if (lost.includes(layer)) return { text: `The ${layer} camera is lost`, isLost: true };
  if (lost.length) return { text: `Waiting for the ${lost[0]} camera` };
  const press = rig.presses.find(({ state }) => state === "taking");
  return press ? { text: `Taking a ${press.kind.replace("-", " ")}` } : null;
}
