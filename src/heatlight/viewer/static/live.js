// The Live view's pictures, and the state of the rig.

import { distanceProblem, soundDistance } from "./distance.js";
import { byId, isPressed, isTyping, list, say, showReadings } from "./dom.js";
import { Meter } from "./meter.js";
import { decodeJpegs, get, repeat } from "./server.js";
import { onStatus, server } from "./state.js";
import { coverFor, Tile } from "./tile.js";

const PREVIEWS = ["edges", "albedo", "shading"];
const METER_EVERY_MS = 200;
const EDGES_EVERY_MS = 700; // they cost about as much as the albedo
const [SIDE_STEP_PX, LONGEST_SIDE_PX] = [128, 640];
const view = byId("live-view");
const grid = byId("tiles");

const tiles = [...grid.children].map((figure) => {
  const staleMs = PREVIEWS.includes(figure.dataset.layer) ? 4000 : 1000;
  const tile = new Tile(figure, { tag: "button", staleMs });
  tile.picture.setAttribute("aria-label", `Enlarge ${figure.querySelector("b").textContent}`);
  tile.picture.onclick = () => enlarge(tile);
  return tile;
});
tiles[2].figure.title = byId("cyan-legend").textContent;
const meters = { visible: new Meter(tiles[0].figure), thermal: new Meter(tiles[1].figure) };
let enlarged = null;
let frameNumber = 0;
let meteredAt = 0;
let edgesAt = 0;
let isTooDark = false;
const drawing = {}; // for each of the two streams

function enlarge(tile) {
  enlarged = tile === enlarged ? null : tile;
  grid.classList.toggle("solo", Boolean(enlarged));
  for (const each of tiles) each.figure.classList.toggle("chosen", each === enlarged);
  grid.parentElement.scrollTop = 0;
}

const shown = (isPreview) =>
  view.hidden || !server.status ? [] : (enlarged ? [enlarged] : tiles).filter((tile) => PREVIEWS.includes(tile.layer) === isPreview);

function variant({ layer }) {
  if (layer === "overlay" && !enlarged) return "overlay-small";
  return layer in meters && isPressed("magnify") ? `${layer}-centre` : layer;
}

// No more pixels than the screen shows: each costs the server, the network and the browser.
function sidePx({ picture }) {
  const steps = Math.ceil(picture.clientWidth * devicePixelRatio / SIDE_STEP_PX) || 1;
  return Math.min(steps * SIDE_STEP_PX, LONGEST_SIDE_PX);
}

async function fetchPictures(path, wanted, options = {}) {
  const names = wanted.map(variant);
  const query = new URLSearchParams([...Object.entries({ ...options, distance: soundDistance }), ...names.map((name) => ["layer", name])]);
  const answer = await get(`${path}?${query}`, 10000);
  if (answer.number) isTooDark = answer.is_too_dark;
  if (answer.problem) return answer;
  // The server makes the next frame while this one is drawn, but never gets further ahead.
  await drawing[path];
  drawing[path] = decodeJpegs(answer.jpegs, names).then((bitmaps) => {
    wanted.forEach((tile, index) => tile.draw(bitmaps[index]));
    for (const band in answer.meters) meters[band].show(answer.meters[band], band === "visible" && isTooDark);
  }).catch(console.error);
  return answer;
}

repeat(() => shown(false).length, async () => {
  const isMetered = performance.now() - meteredAt > METER_EVERY_MS;
  const wanted = shown(false);
  const answer = await fetchPictures("live", wanted, { after: frameNumber, metered: isMetered, side_px: sidePx(wanted[0]) });
  if (answer.problem) return 100;
  frameNumber = answer.number;
  if (isMetered) meteredAt = performance.now();
});

repeat(() => isPressed("previews") && shown(true).length, async () => {
  const withEdges = enlarged || performance.now() - edgesAt > EDGES_EVERY_MS;
  const answer = await fetchPictures("preview", shown(true).filter(({ layer }) => withEdges || layer !== "edges"));
  if (answer.problem) return 200;
  if (withEdges) edgesAt = performance.now();
});

for (const id of ["magnify", "previews"]) {
  byId(id).onclick = () => byId(id).setAttribute("aria-pressed", !isPressed(id));
}

addEventListener("keydown", (event) => {
  if (view.hidden || isTyping(event) || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") enlarge(null);
  else if (/^[1-6]$/.test(event.key)) enlarge(tiles[event.key - 1]);
});

onStatus((status) => {
  const rig = status?.instrument;
  for (const tile of tiles) {
    const pause = !isPressed("previews") ? "Previews are off" : isTooDark && "Too dark";
    tile.cover(pause && PREVIEWS.includes(tile.layer) ? { text: pause } : coverFor(tile.layer, rig));
  }
  const isLive = rig && Object.keys(meters).every((band) => rig.cameras[band].state === "live");
  for (const tile of tiles.slice(0, 2)) {
    const camera = rig?.cameras[tile.layer];
    say(tile.aside, camera?.state === "live" ? `${camera.frame_rate_hz.toFixed(1)} fps` : camera?.state);
    if (!isLive) meters[tile.layer].clear();
  }
  list(byId("warnings"), rig ? warnings(rig) : []);
  showReadings(byId("rig-facts"), rig ? facts(rig) : []);
});

// What would spoil a shot taken now. It stays beside the shutter on every screen.
function warnings({ cameras, calibration: { standing }, low_on_room: isLowOnRoom }) {
  return [
    isTooDark && "Too dark. Is the lens cap on?",
    distanceProblem() && "Correct the distance.",
    cameras.light_unsettled && "The light has just changed. Wait.",
    cameras.drift_k_per_min !== null && "The thermal camera is warming up.",
    standing === "none" && "The rig is not calibrated.",
    standing === "poor" && "The calibration is poor.",
    isLowOnRoom && "The disk is nearly full.",
  ].filter(Boolean);
}

function facts({ cameras, calibration: { standing: calibration }, ...rig }) {
  const fact = (name, value, unit, tone) => ({ name, value, unit, tone });
  const ms = (name, seconds, digits) =>
    seconds === null ? fact(name, "–") : fact(name, (1000 * seconds).toFixed(digits), "ms");
  const { shutter, seconds_since_shutter: ago, drift_k_per_min: drift, sensor_temperature_k: sensor } = cameras;
  const isDue = shutter === "running" || shutter === "imminent";
  const roomTone = rig.low_on_room ? "bad" : "";
  return [
    ms("Exposure", cameras.exposure_s, 2),
    ms("Skew", cameras.skew_s, 1),
    !isDue && ago !== null ? fact("Thermal shutter", ago.toFixed(0), "s ago")
      : fact("Thermal shutter", shutter === "never" ? "not yet run" : shutter, "", isDue ? "warn" : ""),
    drift !== null ? fact("Warm-up", `drifting ${drift.toFixed(2)}`, "K/min", "warn")
      : fact("Warm-up", sensor === null ? "unknown" : "steady"),
    ...(cameras.light_unsettled ? [fact("Light", "just changed: wait", "", "warn")] : []),
    fact("Calibration", calibration, "", ["none", "poor"].includes(calibration) ? "bad" : ""),
    fact("Free disk", (rig.free_bytes / 1e9).toFixed(1), "GB", roomTone),
    ...(rig.shots_that_fit === null ? [] : [fact("Room for", rig.shots_that_fit.toLocaleString("en"), "shots", roomTone)]),
  ];
}
