// Correcting the open shot. Each step is saved at once, and can be undone, also after a reload.

import { byId, say } from "./dom.js";
import { draw, maskPicture } from "./marks.js";
import { post, Silence } from "./server.js";
import { rememberFields, windowMemory } from "./state.js";
import { shares, showQuickResult } from "./wipe.js";

const HELP = {
  "same-material": "Click two points of one material, such as one wall in sun and in shadow.",
  "same-light": "Click two points under one light, such as either side of a painted edge.",
  mask: "Brush over what is warm or cold of itself: people, engines, water.",
  erase: "Brush over the mask to take it away.",
  reference: "Drag a box inside a patch of known albedo. A grey card's is 0.18.",
};
const wipe = byId("wipe");
const buttons = [...byId("tools").querySelectorAll("[data-tool]")];
let shot = null; // its id, size, marks and mask
let tool = null;
let making = null;
let unanswered = [];
let sending = Promise.resolve();

export const hooks = { async onChanged() {} };

rememberFields("patch-albedo");

export async function show(id, { size_px: size, marks }) {
  if (id !== shot?.id) making = null;
  if (id !== shot?.id || marks.version !== shot.marks.version) say(byId("tool-error"), marks.problem);
  const isNewPatch = id !== shot?.id || String(marks.reference?.albedo) !== String(shot.marks.reference?.albedo);
  if (marks.reference && isNewPatch && !isAlbedoNewer(id)) byId("patch-albedo").value = albedoText(marks.reference);
  const mine = shot = { id, size, marks, mask: id === shot?.id ? shot.mask : null };
  render();
  mine.mask = await maskPicture(marks.mask_png);
  render();
}

// This window's steps, as [version before, version after]. They hold only while nobody else steps.
const history = (id) => windowMemory.read(`steps/${id}`) ?? [];
const albedoText = ({ albedo }) => (new Set(albedo).size > 1 ? albedo.join(", ") : albedo[0]);
// An answer must not replace a value that was typed after its step was made.
const isAlbedoNewer = (id) => {
  const field = byId("patch-albedo");
  const step = unanswered.findLast((entry) => entry.id === id)?.step;
  return document.activeElement === field || (step?.albedo !== undefined && (step.albedo !== field.value || unanswered.length > 1));
};
const isBrush = () => tool === "mask" || tool === "erase";

function render() {
  for (const button of buttons) button.setAttribute("aria-pressed", button.dataset.tool === tool);
  wipe.classList.toggle("drawing", Boolean(tool));
  byId("brush-field").hidden = !isBrush();
  byId("patch-field").hidden = tool !== "reference";
  const own = unanswered.filter(({ id }) => id === shot.id).map(({ step }) => step);
  say(byId("tool-help"), own.length ? "Working…" : making && tool.startsWith("same") ? "Now the second point." : HELP[tool]);
  byId("undo").disabled = history(shot.id).at(-1)?.[1] !== shot.marks.version;
  byId("clear-marks").disabled = !shot.marks.version;
  draw(shot, [...own, making]);
}

function finish(step) {
  making = null;
  send(step);
}

// In order, each from the version that the one before it made.
function send(step) {
  const entry = { id: shot.id, step, version: shot.marks.version };
  unanswered.push(entry);
  say(byId("tool-error"), "");
  render();
  sending = sending.then(async () => {
    const problem = await save(entry).catch((error) =>
      error instanceof Silence ? "heatlight did not answer. If that step does not appear, make it again." : error.message);
    if (entry.id === shot.id) await hooks.onChanged();
    unanswered = unanswered.filter((each) => each !== entry);
    if (problem) say(byId("tool-error"), entry.id === shot.id ? problem : `${entry.id}: ${problem}`);
    render();
  });
}

async function save({ id, step, version: before }) {
  const steps = history(id);
  const isUndo = step.tool === "undo";
  if (isUndo && steps.at(-1)?.[1] !== before) return;
  const form = isUndo ? { tool: "restore", restored: steps.pop()[0] } : step;
  const { version } = await post(`shots/${id}/corrections`, { ...form, version: before });
  if (!isUndo && version !== before) steps.push([before, version]);
  windowMemory.write(`steps/${id}`, steps);
  for (const entry of unanswered) if (entry.id === id) entry.version = version;
  if (id === shot.id) showQuickResult();
}

const pixelOf = (event) => shares(event).map((share, axis) => Math.min(Math.max(Math.floor(share * shot.size[axis]), 0), shot.size[axis] - 1));

wipe.addEventListener("pointerdown", (event) => {
  if (!tool || event.button || !event.isPrimary) return;
  const point = pixelOf(event);
  if (making && tool.startsWith("same")) return finish({ tool, points: [...making.points, point] });
  making = { tool, points: [point] };
  if (isBrush()) making.radius_px = Math.ceil(byId("brush").value * Math.max(...shot.size) / 100);
  wipe.setPointerCapture(event.pointerId);
  render();
});
const isDragging = (event) => making && !tool.startsWith("same") && event.isPrimary;
wipe.addEventListener("pointermove", (event) => {
  if (!isDragging(event)) return;
  making.points = [...(isBrush() ? making.points : making.points.slice(0, 1)), pixelOf(event)];
  render();
});
wipe.addEventListener("pointerup", (event) => {
  if (isDragging(event)) finish(isBrush() ? making : { ...making, albedo: byId("patch-albedo").value });
});
wipe.addEventListener("pointercancel", () => choose(tool));

function choose(name) {
  [tool, making] = [name, null];
  say(byId("tool-error"), shot.marks.problem);
  render();
}

for (const button of buttons) button.onclick = () => choose(button.dataset.tool === tool ? null : button.dataset.tool);
byId("undo").onclick = () => finish({ tool: "undo" });
byId("clear-marks").onclick = () => finish({ tool: "restore", restored: "" });
// The patch that is drawn takes a new value at once, so that the field never shows another.
// If the field was left by starting to drag, the value is for that new patch.
byId("patch-albedo").onchange = () => {
  const [x, y, width, height] = shot.marks.reference?.box_px ?? [];
  const waiting = unanswered.findLast(({ id, step }) => id === shot.id && step.tool === "reference");
  const points = waiting?.step.points ?? (width && [[x, y], [x + width - 1, y + height - 1]]);
  if (points && !making) send({ tool: "reference", points, albedo: byId("patch-albedo").value });
};
addEventListener("keydown", (event) => event.key === "Escape" && tool && choose(making ? tool : null));
