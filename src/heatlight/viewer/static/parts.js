// What the views are made of. Preact puts strings into the page only as text.

import { rig, route, setField, state } from "./state.js";
import htm from "./vendor/htm-3.1.1.js";
import { h } from "./vendor/preact-11.3.0.js";

export { render } from "./vendor/preact-11.3.0.js";
export const html = htm.bind(h);

export const BANDS = ["visible", "thermal"];
export const capitalised = (word) => word[0].toUpperCase() + word.slice(1);
export const spaced = (name) => name.replace("-", " ");
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const dateText = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const isTyping = (node) => node.matches?.("input:not([type=range]), textarea, select");

// Spread into a control: a key that presses it, a property that it edits, or a remembered field.
export const key = (name) => ({ "data-key": name, "aria-keyshortcuts": name, title: `Key: ${name.toUpperCase()}` });
export const bound = (owner, name) => ({ value: owner[name], onInput: ({ target }) => (owner[name] = target.value) });
export const field = (id, value = state.kept.fields[id]) => ({ id, value, onInput: ({ target }) => setField(id, target.value) });

// What has the role "alert" or "status" is an answer, and main.js brings it into view.
export const alert = (id, text) => html`<p id=${id} class="error wide" role="alert">${text}</p>`;
export const reasons = (id, lines) => html`
  <ul id=${id} class="reasons" role="status">${lines?.map((line) => html`<li>${line}</li>`)}</ul>`;
export const badge = (text, tone, id) => html`<span id=${id} class="badge ${tone}">${text}</span>`;
export const options = (names) => Object.entries(names).map(([id, name]) => html`<option value=${id}>${name}</option>`);
export const shotLink = (id) => html`<a href="#review/${id}">${id}</a>`;
export const progress = (value, max) => html`<progress max=${max || 1} value=${value} />`;

export const readings = (rows) => rows.map(([name, value, unit, tone]) => html`
  <div><dt>${name}</dt><dd class=${tone}>${value}${unit && html` <small>${unit}</small>`}</dd></div>`);

// A live picture never passes an old frame off as a new one.
export function livePicture(layer, staleMs, cover = coverFor(layer)) {
  const name = `${route().view} ${layer}`;
  if (cover) delete state.drawnAt[name];
  const isFresh = performance.now() - state.drawnAt[name] < staleMs;
  return html`
    <canvas />
    <span class="veil ${cover?.tone}" hidden=${isFresh}>${isFresh || (cover?.text ?? "Waiting for a picture")}</span>`;
}

// What hides a picture whatever its age.
export function coverFor(layer) {
  if (!rig()) return { text: "No connection", tone: "bad" };
  const lost = BANDS.filter((band) => rig().cameras[band].state !== "live");
  if (lost.includes(layer)) return { text: `The ${layer} camera is lost`, tone: "bad" };
  if (lost.length) return { text: `Waiting for the ${lost[0]} camera` };
  const press = rig().presses.find(({ state, kind }) => state === "taking" && kind !== "burst");
  return press && { text: `Taking a ${spaced(press.kind)}` };
}

export const standardBase64 = (urlSafe) => urlSafe.replaceAll("-", "+").replaceAll("_", "/");

function decodePicture(base64) {
  const text = atob(standardBase64(base64));
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return createImageBitmap(new Blob([bytes]));
}

// All are decoded before any is drawn, so that the cameras' pictures change together.
export async function drawPictures(view, jpegs) {
  const bitmaps = await Promise.all(Object.values(jpegs).map(decodePicture));
  Object.keys(jpegs).forEach((layer, index) => {
    const canvas = document.querySelector(`#${view}-view [data-layer=${layer}] canvas`);
    const { width, height } = bitmaps[index];
    if (canvas) {
      if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
      canvas.getContext("2d", { alpha: false }).drawImage(bitmaps[index], 0, 0);
      state.drawnAt[`${view} ${layer}`] = performance.now();
    }
    bitmaps[index].close();
  });
}
