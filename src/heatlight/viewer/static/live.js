// The Live view: the pictures with their meters, the shutter, and the state of the rig.

import { alert, BANDS, coverFor, drawPictures, field, html, key, livePicture, options, readings } from "./parts.js";
import { attempt, attemptMessages, earlierAttempts, isUnderWay, latestPress, press, runningBurst, stopBurst } from "./presses.js";
import { fetched, get } from "./server.js";
import { lastRig, rig, route, state, whenever } from "./state.js";

const TITLES = {
  visible: "Visible", thermal: "Thermal", overlay: "Alignment", edges: "Edges", albedo: "Albedo", shading: "Shading",
};
const LAYERS = Object.keys(TITLES);
const PREVIEWS = ["edges", "albedo", "shading"];
const METER_EVERY_MS = 200;
const EDGES_EVERY_MS = 700; // they cost about as much as the albedo
const PEAK_HOLD_MS = 10000;
const TYPING_PAUSE_MS = 400;
const [SIDE_STEP_PX, LONGEST_SIDE_PX] = [128, 640];
const { live } = state;
const streams = { live: { after: 0 }, preview: { after: 0 } }; // each one's last frame, and its drawing
let [meteredAt, edgesAt, distanceTypedAt] = [0, 0, 0];

const typed = (id) => state.kept.fields[id];
const enlarge = (layer) => (live.enlarged = layer === live.enlarged ? null : layer);

// What the fields show goes with the press, so no shot can carry anything else.
function shoot() {
  const [note, tags, distance, burst] = ["next-note", "next-tags", "distance", "burst"].map(typed);
  press(typed("take"), { note, tags, distance, burst });
  // On a phone, choosing a burst has scrolled its pictures away.
  if (typed("take") === "burst") document.getElementById("tiles").scrollIntoView();
}

// Space belongs to a control that has the focus, and the shutter says so.
const takesSpace = (node) => node.matches("button:not(#shutter), input, select");

export function liveKey(event) {
  if (event.key === " " && !event.target.matches("button, input")) {
    event.preventDefault();
    if (!event.repeat) shoot();
  } else if (event.key === "Escape") {
    if (runningBurst()) stopBurst();
    else enlarge(null);
  } else if (/^[1-6]$/.test(event.key)) enlarge(LAYERS[event.key - 1]);
}

// The server reads the distance, as it will when the shutter is pressed.
function distanceProblem() {
  if (performance.now() - distanceTypedAt < TYPING_PAUSE_MS) return false;
  const { value } = fetched("distance", { query: { text: typed("distance") } });
  if (value && !value.problem) live.distance = value.text; // the last that made sense, for the pictures
  return value?.text === typed("distance") && value.problem;
}

function shown(isPreview) {
  const layers = route().view === "live" && rig() ? LAYERS : [];
  return layers.filter((layer) => PREVIEWS.includes(layer) === isPreview && (live.enlarged ?? layer) === layer);
}

async function fetchPictures(path, layers, settings) {
  const stream = streams[path];
  const answer = await get(path, { ...settings, after: stream.after, distance: live.distance, layers }, 10000);
  if (answer.number) [stream.after, live.isTooDark] = [answer.number, answer.is_too_dark];
  // The server makes the next frame while this one is drawn, but never gets further ahead.
  await stream.drawing;
  stream.drawing = drawPictures("live", answer.jpegs ?? {}).catch(console.error);
  return answer;
}

whenever(() => shown(false).length, async () => {
  const [layers, now] = [shown(false), performance.now()];
  // No more pixels than the screen shows: each costs the server, the network and the browser.
  const widthPx = document.querySelector(`[data-layer=${layers[0]}] .picture`).clientWidth * devicePixelRatio;
  const sidePx = Math.min((Math.ceil(widthPx / SIDE_STEP_PX) || 1) * SIDE_STEP_PX, LONGEST_SIDE_PX);
  const metered = now - meteredAt > METER_EVERY_MS;
  const answer = await fetchPictures("live", layers, { metered, side_px: sidePx, magnified: live.isMagnified });
  if (answer.problem) return 100;
  if (metered) meteredAt = now;
  for (const [band, meter] of Object.entries(answer.meters)) {
    const trace = live.meters[band]?.trace.filter(({ at }) => now - at < PEAK_HOLD_MS) ?? [];
    live.meters[band] = { ...meter, trace: [...trace, { at: now, value: meter.sharpness ?? 0 }] };
  }
});

whenever(() => live.hasPreviews && shown(true).length, async () => {
  const withEdges = live.enlarged || performance.now() - edgesAt > EDGES_EVERY_MS;
  const answer = await fetchPictures("preview", shown(true).filter((layer) => withEdges || layer !== "edges"));
  if (answer.problem) return 200;
  if (withEdges) edgesAt = performance.now();
});

export function liveView() {
  const isBurst = typed("take") === "burst";
  const isBusy = !rig() || rig().presses.some(isUnderWay) || isUnderWay(latestPress("shutter"));
  // On a phone the fields are out of sight, and may hold what was typed hours ago.
  const labels = [typed("distance").trim().replace(/\d$/, "$& m"), typed("next-tags"), typed("next-note")];
  const next = labels.map((label) => label.trim()).filter(Boolean).join(" · ");
  const toggle = (id, name, text) => html`
    <button id=${id} aria-pressed=${live[name]} onClick=${() => (live[name] = !live[name])} ...${key(id[0])}>
      ${text}
    </button>`;
  return html`
    <div id="live-body">
      <div id="tiles" class=${live.enlarged ? "solo" : ""}>${LAYERS.map(tile)}</div>
      <aside>
        ${fields(isBurst)}
        <section id="earlier-attempts" aria-label="Earlier presses">${earlierAttempts()}</section>
        <section aria-label="The rig"><dl id="rig-facts" class="facts">${rig() && readings(facts(rig()))}</dl></section>
        <section id="legend">
          <p><b>Cyan lines</b> are the thermal picture's edges. They should lie on the photograph's,
            but for the parallax of near things, which each shot corrects.</p>
          <p><b>Focus</b> is higher when sharper. Turn the ring past the best, then back to it.</p>
        </section>
      </aside>
    </div>
    <section id="messages" aria-label="Warnings and reasons">
      <ul id="warnings" role="status">${rig() && warnings(rig()).map((text) => html`<li>${text}</li>`)}</ul>
      ${attemptMessages()}
      <p id="next-labels" class="aside">${next && `Next: ${next}`}</p>
    </section>
    <section id="aids" class="row" aria-label="Aids">
      ${toggle("magnify", "isMagnified", "Magnify")}${toggle("previews", "hasPreviews", "Previews")}
    </section>
    <section id="release" aria-label="Shutter">
      <button id="shutter" aria-keyshortcuts="Space" aria-disabled=${isBusy} onClick=${shoot}>
        ${isBurst ? "Record" : "Shoot"}
        <small id="shutter-key">${takesSpace(document.activeElement) ? "Esc, then space" : "space bar"}</small>
      </button>
      ${attempt()}
    </section>`;
}

function fields(isBurst) {
  const usual = lastRig().distance;
  return html`
    <section class="fields">
      <label>Tags<input ...${field("next-tags")} placeholder="sun, wall" autocapitalize="none" /></label>
      <label onInput=${() => (distanceTypedAt = performance.now())}>Distance, m
        <input ...${field("distance")} placeholder=${usual ? `${usual} if empty` : "4.5, or inf"}
          aria-invalid=${Boolean(distanceProblem())} maxlength="40" autocapitalize="none" />
      </label>
      ${alert("distance-error", distanceProblem())}
      <label class="wide">Note for the next shots<input ...${field("next-note")} /></label>
      <label>Take<select ...${field("take")}>${options({ shot: "One shot", burst: "A burst" })}</select></label>
      <label hidden=${!isBurst}>Burst, seconds<input ...${field("burst")} maxlength="40" inputmode="decimal" /></label>
    </section>`;
}

function tile(layer) {
  const [isBand, isPreview] = [BANDS.includes(layer), PREVIEWS.includes(layer)];
  const camera = rig()?.cameras[layer];
  const caption = {
    overlay: html`<span class="heat">thermal<span class="roomy"> edges</span></span>`,
    edges: html`<span class="albedo">albedo</span> <span class="shading">shading</span>`,
  }[layer] ?? (isPreview ? "preview" : camera?.state === "live" ? `${camera.frame_rate_hz.toFixed(1)} fps` : camera?.state);
  const pause = isPreview && (
    !live.hasPreviews ? "Previews are off" : runningBurst() ? "Paused for the burst" : live.isTooDark && "Too dark");
  return html`
    <figure data-layer=${layer} class="${isBand ? "large" : "small"} ${layer === live.enlarged ? "chosen" : ""}">
      <figcaption><b>${TITLES[layer]}</b><span class="aside">${caption}</span></figcaption>
      <button class="picture" aria-label="Enlarge ${TITLES[layer]}" onClick=${() => enlarge(layer)}>
        ${livePicture(layer, isPreview ? 4000 : 1000, pause ? { text: pause } : coverFor(layer))}
      </button>
      ${isBand && meter(layer)}
    </figure>`;
}

// A camera's histogram and clipping, and its focus over the last seconds, newest on the right.
function meter(band) {
  const reading = rig() && BANDS.every((each) => rig().cameras[each].state === "live") ? live.meters[band] : null;
  const { histogram = [], trace = [], span, clipped, sharpness } = reading ?? {};
  const [tallest, best] = [Math.max(...histogram, 1), Math.max(...trace.map(({ value }) => value))];
  const bars = histogram.map((count, bin) => `V${1 - Math.sqrt(count / tallest)}H${(bin + 1) / histogram.length}`);
  const curve = trace.map(({ at, value }) => [1 - (trace.at(-1).at - at) / PEAK_HOLD_MS, 0.95 - 0.8 * value / (best || 1)]);
  const isTooDark = band === "visible" && live.isTooDark;
  const clipping = isTooDark ? "Too dark" : clipped === null ? "" : `${(100 * clipped).toFixed(1)}% clipped`;
  const exposure = [(clipped || !span) && clipping, span].filter(Boolean).join(", ");
  const focus = sharpness === null ? "No edges to focus on"
    : `Focus ${Math.round(100 * sharpness)}, best ${Math.round(100 * best)}`;
  const plot = (name, shape) => html`
    <svg viewBox="0 0 1 1" preserveAspectRatio="none" role="img" aria-label=${name}>${shape}</svg>`;
  return html`
    <div class="meter">
      <div>
        ${plot("Histogram", html`<path d="M0 1${bars.join("")}V1" />`)}
        <p class="exposure ${isTooDark || clipped >= 0.01 ? "error" : ""}">${reading ? exposure : "No reading"}</p>
      </div>
      <div>${plot("Focus", html`<polyline points=${curve.join(" ")} />`)}<p>${reading ? focus : "No reading"}</p></div>
    </div>`;
}

// What would spoil a shot taken now. It stays in view on every screen.
const warnings = ({ cameras, calibration: { standing }, ...rest }) => [
  live.isTooDark && "Too dark. Is the lens cap on?",
  distanceProblem() && "Correct the distance.",
  cameras.light_unsettled && "The light has just changed. Wait.",
  cameras.drift_k_per_min !== null && "The thermal camera is warming up.",
  standing === "none" && "The rig is not calibrated.",
  standing === "poor" && "The calibration is poor.",
  rest.is_due["grey-card"] && rest.measured_at["grey-card"] && "Measure the grey card again.",
  rest.low_on_room && "The disk is nearly full.",
].filter(Boolean);

function facts({ cameras, calibration: { standing }, shots_that_fit: room, ...rest }) {
  const ms = (seconds, digits) => (seconds === null ? ["–"] : [(1000 * seconds).toFixed(digits), "ms"]);
  const { shutter, seconds_since_shutter: ago, drift_k_per_min: drift, sensor_temperature_k: sensor } = cameras;
  const isDue = shutter === "running" || shutter === "imminent";
  const roomTone = rest.low_on_room && "bad";
  return [
    ["Exposure", ...ms(cameras.exposure_s, 2)],
    ["Skew", ...ms(cameras.skew_s, 1)],
    !isDue && ago !== null ? ["Thermal shutter", ago.toFixed(0), "s ago"]
      : ["Thermal shutter", shutter === "never" ? "not yet run" : shutter, "", isDue && "warn"],
    drift !== null ? ["Warm-up", `drifting ${drift.toFixed(2)}`, "K/min", "warn"]
      : ["Warm-up", sensor === null ? "unknown" : "steady"],
    ["Calibration", standing, "", ["none", "poor"].includes(standing) && "bad"],
    ["Free disk", (rest.free_bytes / 1e9).toFixed(1), "GB", roomTone],
    room !== null && ["Room for", room.toLocaleString("en"), "shots", roomTone],
  ].filter(Boolean);
}
