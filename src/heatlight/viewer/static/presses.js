// This window's presses. Each has a name from the start, and is followed until the server has said
// how it ended, across reloads and restarts. Nothing is ever pressed again on the user's behalf.

import { post, Refusal, repeat } from "./server.js";
import { newId, onStart, onStatus, server, windowMemory } from "./state.js";

const PATIENCE_MS = 8000;
const FOLLOW_EVERY_MS = 120;
const REMEMBERED = 8;
const NO_CONNECTION = "There was no connection to heatlight.";
const watchers = [];
const inFlight = new Set();
let own = []; // newest first

const isOver = ({ state }) => !["sent", "taking", "saved"].includes(state);
export const isUnderWay = (press) => ["sent", "taking"].includes(press?.state);
export const ownPresses = () => own;
export const onPresses = (watcher) => watchers.push(watcher);

export async function press(kind, fields = {}) {
  const run = server.status?.run;
  if (run && own.some(isUnderWay)) return;
  const made = { id: newId(), run, kind, state: "sent", progress: ["Starting", 0, 1], reasons: [] };
  const refuse = (reason) => keep({ ...made, state: "failed", reasons: [reason] });
  // Presses made with no connection take each other's place, and push no open one out of sight.
  const earlier = own.filter((each) => run || each.reasons[0] !== NO_CONNECTION);
  own = [made, ...earlier.filter((each, index) => index < REMEMBERED || !isOver(each))];
  if (!run) return refuse(NO_CONNECTION);
  inFlight.add(made.id);
  keep(made);
  try {
    keep(await post(`presses/${made.id}`, { run, kind, ...fields }, PATIENCE_MS));
  } catch (error) {
    if (error instanceof Refusal) refuse(error.message);
  }
  inFlight.delete(made.id);
}

function keep(press) {
  own = own.map((each) => (each.id === press.id ? { ...press, run: each.run } : each));
  windowMemory.write("presses", own);
  tell();
}

const tell = () => watchers.forEach((watcher) => watcher());
const followed = () => own.filter((each) => !isOver(each) && !inFlight.has(each.id));

repeat(() => followed().length, async () => {
  for (const { id, kind, state } of followed()) {
    keep(await post(`presses/${id}/outcome`, { kind, was_accepted: state !== "sent" }, PATIENCE_MS));
  }
  return FOLLOW_EVERY_MS;
});

onStart(() => (own = windowMemory.read("presses") ?? []));
onStatus(tell);
