// Two layers of a shot under a wipe, and the values at one pixel.

import { byId, capitalised, say, showPicture, showReadings } from "./dom.js";
import { get } from "./server.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const RETRY_MS = 2000;
const wipe = byId("wipe");
const position = byId("wipe-position");
const chosen = { left: "photograph", right: "albedo" };
let shot = null;
let probe = [0, 0];
let isReading = false;
let isQuickForNow = false;

const isQuick = (layer) => layer.startsWith("quick-");
const layersShown = () => Object.keys(chosen).map((side) => byId(`${side}-layer`).value);

export function hide() {
  shot = null;
  byId("compare").hidden = true;
  for (const side in chosen) showPicture(byId(`${side}-picture`), null);
  showReadings(byId("pixel"), []);
}

// A correction brings its quick result into view, until the full one is there.
export function showQuickResult() {
  if (isQuick(chosen.left) || isQuick(chosen.right)) return;
  chosen.right = chosen.right === "shading" ? "quick-shading" : "quick-albedo";
  isQuickForNow = true;
}

export function show(id, { layers, size_px: size, is_up_to_date: isUpToDate }) {
  if (isQuickForNow && (isUpToDate || id !== shot?.id)) [chosen.right, isQuickForNow] = [chosen.right.replace("quick-", ""), false];
  const isSameSize = String(size) === wipe.dataset.size;
  shot = { id, size };
  wipe.dataset.size = size;
  wipe.style.setProperty("--aspect", size[0] / size[1]);
  for (const side in chosen) {
    const select = byId(`${side}-layer`);
    select.replaceChildren(...layers.map((layer) => new Option(capitalised(layer.replace("-", " ")), layer)));
    select.value = layers.includes(chosen[side]) ? chosen[side] : layers[side === "left" ? 0 : 1];
    loadLayer(side);
  }
  byId("compare").hidden = false;
  moveProbe(isSameSize ? probe : size.map((side) => side / 3));
}

async function loadLayer(side) {
  const [asked, select, picture] = [shot, byId(`${side}-layer`), byId(`${side}-picture`)];
  const layer = select.value;
  const hasLines = layersShown().includes("alignment");
  say(byId("layer-legend"), hasLines && "Cyan lines are the thermal picture's edges. They should lie on the photograph's.");
  if (picture.alt !== layer) showPicture(picture, null);
  try {
    const blob = await get(`shots/${asked.id}/layers/${layer}`);
    if (asked !== shot || layer !== select.value) return;
    showPicture(picture, blob);
    picture.alt = layer;
    say(byId("layer-error"), "");
  } catch (error) {
    if (asked !== shot || layer !== select.value) return;
    showPicture(picture, null);
    say(byId("layer-error"), error.message);
    setTimeout(() => asked === shot && loadLayer(side), RETRY_MS);
  }
}

function moveProbe(point) {
  probe = point.map((value, axis) => Math.min(Math.max(Math.floor(value), 0), shot.size[axis] - 1));
  const [left, top] = probe.map((value, axis) => `${100 * (value + 0.5) / shot.size[axis]}%`);
  Object.assign(byId("probe").style, { left, top });
  readPixel();
}

// One request at a time; when it ends, it catches up with the probe.
async function readPixel() {
  if (isReading || !shot) return;
  isReading = true;
  const [asked, at] = [shot, probe];
  const readings = await get(`shots/${asked.id}/pixel?x=${at[0]}&y=${at[1]}&quick=${layersShown().some(isQuick)}`).catch(() => []);
  isReading = false;
  if (asked === shot) showReadings(byId("pixel"), [{ name: "Pixel", value: at.join(", "), unit: "x, y" }, ...readings]);
  if (asked !== shot || at !== probe) readPixel();
}

export function shares(event) {
  const box = wipe.getBoundingClientRect();
  return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
}

for (const side in chosen) {
  byId(`${side}-layer`).onchange = (event) => {
    chosen[side] = event.target.value;
    isQuickForNow = false;
    loadLayer(side);
    moveProbe(probe);
  };
}
position.oninput = () => wipe.style.setProperty("--wipe", `${position.value}%`);
byId("divider").onpointerdown = (event) => event.target.setPointerCapture(event.pointerId);
wipe.onpointerdown = wipe.onpointermove = (event) => {
  if (event.buttons && wipe.classList.contains("drawing")) return;
  if (!byId("divider").hasPointerCapture(event.pointerId)) {
    return moveProbe(shares(event).map((share, axis) => share * shot.size[axis]));
  }
  position.value = 100 * shares(event)[0];
  position.oninput();
};
wipe.onkeydown = (event) => {
  const step = ARROWS[event.key];
  if (!step) return;
  event.preventDefault();
  moveProbe(probe.map((value, axis) => value + step[axis] * (event.shiftKey ? 20 : 1)));
};
