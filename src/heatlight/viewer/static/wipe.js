// Two layers of the open shot under a wipe, and the values at one pixel.

import { alert, bound, capitalised, html, readings, spaced } from "./parts.js";
import { fetched } from "./server.js";
import { route, state } from "./state.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SIDES = ["left", "right"];
const LEGENDS = {
  alignment: "Cyan lines are the thermal picture's edges. They should lie on the photograph's.",
  disparity: "Disparity is how far parallax had moved the thermal picture. Brighter is nearer.",
};
const REFUSED = "This pair was refused, so its quick result cannot be trusted.";
const { wipe, review } = state;

// The details of the shot whose layers are on show. A burst has none.
export const openShot = () => review.details?.marks && review.details;
const isQuick = (name) => name.startsWith("quick-");
const hasQuickLayer = () => SIDES.map(layerOn).some(isQuick);

function layerOn(side) {
  const { layers, is_up_to_date: isUpToDate } = openShot();
  // A correction brings its quick result into view, until the full one is there.
  const isCorrected = wipe.correctedShot === route().shotId && !isUpToDate;
  if (side === "right" && isCorrected && !isQuick(wipe.left) && !isQuick(wipe.right)) {
    return wipe.right === "shading" ? "quick-shading" : "quick-albedo";
  }
  return layers.includes(wipe[side]) ? wipe[side] : layers[SIDES.indexOf(side)];
}

const onPicture = (point) => point.map((at, axis) => Math.min(Math.max(Math.floor(at), 0), openShot().size_px[axis] - 1));
export const probe = () => onPicture(wipe.probe ?? openShot().size_px.map((side) => side / 3));

const ofShot = (part, slot, query) => fetched(`shots/${route().shotId}/${part}`, { slot, query, version: openShot().version });
const layer = (side) => ofShot(`layers/${layerOn(side)}`, side);

function shares(event) {
  const box = document.getElementById("wipe").getBoundingClientRect();
  return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
}

export const pointAt = (event) => (wipe.probe = shares(event).map((share, axis) => share * openShot().size_px[axis]));

export function moveProbe(event) {
  const step = ARROWS[event.key];
  if (!step) return;
  event.preventDefault();
  wipe.probe = probe().map((at, axis) => at + step[axis] * (event.shiftKey ? 20 : 1));
}

function dragDivider(event) {
  if (!event.target.hasPointerCapture(event.pointerId)) return;
  wipe.position = Math.round(100 * Math.min(Math.max(shares(event)[0], 0), 1));
}

// `marks` are drawn over the layers, and `handlers` get the picture's events.
export function wipePicture({ layers, size_px: size, is_refused: isRefused }, marks, handlers) {
  const [x, y] = probe().map((at, axis) => `${100 * (at + 0.5) / size[axis]}%`);
  const choose = (side) => html`
    <select id="${side}-layer" aria-label="${capitalised(side)} layer" value=${layerOn(side)}
      onInput=${({ target }) => Object.assign(wipe, { [side]: target.value, correctedShot: null })}>
      ${layers.map((name) => html`<option value=${name}>${capitalised(spaced(name))}</option>`)}
    </select>`;
  const picture = (side) => layer(side).value && !layer(side).error && html`
    <img id="${side}-picture" src=${layer(side).value} alt=${layerOn(side)} draggable=${false} />`;
  return html`
    <div class="row" id="sides">
      ${choose("left")}
      <input id="wipe-position" type="range" min="0" max="100" aria-label="Wipe" ...${bound(wipe, "position")} />
      ${choose("right")}
    </div>
    <div id="wipe" style=${{ "--aspect": size[0] / size[1], "--wipe": `${wipe.position}%` }} ...${handlers}
      tabindex="0" role="application" aria-label="The shot. Arrow keys move the probe, and Enter marks its place.">
      ${SIDES.map(picture)}
      <div id="divider" onPointerMove=${dragDivider}
        onPointerDown=${({ target, pointerId }) => target.setPointerCapture(pointerId)} />
      ${marks}
      <div id="probe" style=${{ left: x, top: y }} />
      <p id="quick-warning" class="warning">${isRefused && hasQuickLayer() && REFUSED}</p>
    </div>`;
}

export function pixelValues() {
  const [x, y] = probe();
  return html`
    ${alert("layer-error", (layer("left").error ?? layer("right").error)?.message)}
    <p id="layer-legend" class="quiet">${SIDES.map((side) => LEGENDS[layerOn(side)]).join(" ").trim()}</p>
    <dl id="pixel">${readings(ofShot("pixel", "pixel", { x, y, quick: hasQuickLayer() }).value ?? [])}</dl>`;
}
