// The Distance field. The server reads it, as it will when the shutter is pressed.

import { byId, say } from "./dom.js";
import { post, repeat } from "./server.js";
import { onStatus, server } from "./state.js";

const PAUSE_MS = 400;
const field = byId("distance");
let read = { typed: "", problem: null };
let typedAt = -Infinity;

export const distanceProblem = () => (read.typed === field.value ? read.problem : null);
// For the live pictures, which keep the last distance that made sense.
export let soundDistance = "";

field.addEventListener("input", () => {
  typedAt = performance.now();
  show();
});

repeat(() => server.status && read.typed !== field.value && performance.now() - typedAt > PAUSE_MS, async () => {
  const typed = field.value;
  read = { typed, ...await post("distance", { distance: typed }) };
  if (!read.problem) soundDistance = typed;
  show();
});

function show() {
  say(byId("distance-error"), distanceProblem());
  field.setAttribute("aria-invalid", Boolean(distanceProblem()));
}

onStatus((status) => {
  const usual = status?.instrument?.distance;
  if (usual !== undefined) field.placeholder = usual ? `${usual} if empty` : "4.5, or inf";
});
