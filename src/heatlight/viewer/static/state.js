// All that a window knows is in `state`, and the page is drawn from it alone. Handlers and tasks
// only change it: the page is drawn again after each event, each answer and each tick.

const UNTYPED = { "next-tags": "", "next-note": "", distance: "", take: "shot", burst: "10", brush: "3", "patch-albedo": "0.18" };

// Not `randomUUID`, which a phone lacks on a page without HTTPS.
export const newId = () => crypto.getRandomValues(new Uint32Array(3)).join("");

export const state = {
  status: null, // the server's own document; null while it cannot be reached, or shows another session
  lastStatus: null, // the last one that was not null
  outage: null, // the error that made the status null
  kept: { // what outlives a reload
    windowId: newId(),
    fields: {}, // as typed, by the field's id
    presses: [], // this window's, newest first
    stop: null, // the id of a burst's press, until the server has heard that it should stop
    undo: {}, // for each shot, this window's corrections as [version before, version after]
    jobs: null, // { run, pending, dropped }
  },
  drafts: [], // notes that the server has not saved yet. The browser keeps them for every window
  fetched: {}, // the answers that `fetched` has, by slot
  drawnAt: {}, // for each live picture
  live: { enlarged: null, isMagnified: false, hasPreviews: true, isTooDark: false, meters: {}, distance: "" },
  shutter: { extraTapOn: null, hiddenReasons: null, isStopLost: false },
  calibrate: { step: null, report: null },
  gallery: { page: 0, show: "all", search: "", refused: {} },
  review: { details: null, whyNone: "", method: null, video: "overview" },
  notes: { saved: {}, failure: "", dueAt: 0 },
  wipe: { left: "photograph", right: "albedo", position: 50, probe: null, correctedShot: null },
  marking: { tool: null, making: null, steps: [], selected: null, albedo: null, isHidden: false, error: null },
};

export const rig = () => state.status?.instrument;
export const lastRig = () => state.lastStatus.instrument;

export function route() {
  const [asked, id] = location.hash.slice(1).split("/");
  const chosen = ["calibrate", "review"].includes(asked) ? asked : "live";
  const view = state.lastStatus && (lastRig() ? chosen : "review");
  return { view, shotId: view === "review" && /^(shot|burst)-\d+$/.test(id) ? id : null };
}

// The browser's storage, under this session's key: another session may be served here tomorrow.
const stored = (name) => `${state.lastStatus.session_key}/${name}`;

export function remember(name, value) {
  if (value === null) localStorage.removeItem(stored(name));
  else localStorage.setItem(stored(name), JSON.stringify(value));
}

export function remembered(prefix) {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(stored(prefix)));
  return Object.fromEntries(keys.map((key) => [key.slice(stored(prefix).length), JSON.parse(localStorage[key])]));
}

// A reload brings back what this window held, and a new window what was typed last.
export function recall() {
  Object.assign(state.kept, JSON.parse(sessionStorage.getItem(stored("window"))));
  state.kept.fields = { ...UNTYPED, ...remembered("field/"), ...state.kept.fields };
  state.drafts = Object.values(remembered("draft/")).map((draft) => ({ ...draft, isInherited: true }));
}

export function setField(id, value) {
  state.kept.fields[id] = value;
  remember(`field/${id}`, value);
}

const tasks = [];
let isDue = false;

// A task runs one step at a time, and none in a hidden page: a slow browser only gets fewer pictures.
// `step` may return a pause in milliseconds.
export const whenever = (isWanted, step) => tasks.push({ isWanted, step, isBusy: false });

export function update() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    if (state.lastStatus) sessionStorage.setItem(stored("window"), JSON.stringify(state.kept));
    dispatchEvent(new Event("draw"));
    if (!document.hidden) tasks.filter((task) => !task.isBusy && task.isWanted()).forEach(runTask);
  });
}

async function runTask(task) {
  task.isBusy = true;
  const pauseMs = await task.step().catch((error) => {
    if (!error.kind) console.error(error); // a fault of the page's, and not the server's answer
    return 500;
  });
  if (pauseMs) {
    update();
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
  task.isBusy = false;
  update();
}
