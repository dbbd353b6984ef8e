// What this window knows of the server, and what it must not forget on a reload.

import { byId } from "./dom.js";
import { belongTo, get, OtherSession, Refusal, repeat } from "./server.js";

const STATUS_EVERY_MS = 300;
const PATIENCE_MS = 5000;
const LOST = "The connection to heatlight is lost. Saved shots are safe. Check that it is still running.";
const watchers = [];
const starters = [];
let sessionKey = null;

export const server = {
  status: null, // null while it cannot be reached, or shows another session
  problem: "", // why it is null
  isOnOtherSession: false,
};

// Once, when the window learns its session: nothing that it keeps can be read before that.
export const onStart = (starter) => starters.push(starter);
export const onStatus = (watcher) => watchers.push(watcher);

// Not `randomUUID`, which a phone lacks on a page without HTTPS.
export const newId = () => [...crypto.getRandomValues(new Uint8Array(12))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

class Memory {
  constructor(storage) {
    this.storage = storage;
  }

  read(name) {
    return JSON.parse(this.storage.getItem(`${sessionKey}/${name}`));
  }

  write(name, value) {
    if (value === null) this.storage.removeItem(`${sessionKey}/${name}`);
    else this.storage.setItem(`${sessionKey}/${name}`, JSON.stringify(value));
  }

  readAll(prefix) {
    const keys = Object.keys(this.storage).filter((key) => key.startsWith(`${sessionKey}/${prefix}`));
    return keys.map((key) => JSON.parse(this.storage.getItem(key)));
  }
}
export const windowMemory = new Memory(sessionStorage);
export const browserMemory = new Memory(localStorage);

// A reload brings back what this window held, and a new window what was typed last.
export function rememberFields(...ids) {
  for (const id of ids) {
    const [field, name] = [byId(id), `field/${id}`];
    onStart(() => (field.value = windowMemory.read(name) ?? browserMemory.read(name) ?? field.value));
    field.addEventListener("input", () => [windowMemory, browserMemory].forEach((memory) => memory.write(name, field.value)));
  }
}

export const watchServer = () => repeat(() => true, async () => {
  try {
    Object.assign(server, { status: await get("status", PATIENCE_MS), problem: "", isOnOtherSession: false });
  } catch (error) {
    const problem = error instanceof Refusal ? error.message : LOST;
    Object.assign(server, { status: null, problem, isOnOtherSession: error instanceof OtherSession });
  }
  if (server.status && !sessionKey) {
    belongTo(sessionKey = server.status.session_key);
    for (const starter of starters) starter(server.status);
  }
  for (const watcher of watchers) watcher(server.status);
  return server.status ? STATUS_EVERY_MS : 500;
});
