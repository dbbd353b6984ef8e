// The Calibrate view. Points are drawn on the very frames in which they were found.

import { byId, capitalised, list, say, showPicture } from "./dom.js";
import { decodeJpegs, get, post, repeat, Silence } from "./server.js";
import { onStart, onStatus, rememberFields, server } from "./state.js";
import { coverFor, Tile } from "./tile.js";

const IDLE = "Warm the board, enter its size and start. Each still, new pose is taken by itself.";
const view = byId("calibrate-view");
const form = byId("board");
const tiles = [...byId("board-tiles").children].map((figure) => new Tile(figure, { staleMs: 4000 }));
let state = { stage: "idle", outlines: [] };
let refusal = null;
let searched = { number: 0, isFound: false };

onStart(({ instrument }) => {
  const board = instrument?.calibration.board;
  if (!board) return;
  byId("board-size").value = `${board.columns}x${board.rows}`;
  byId("board-square").value = board.square_mm ?? "";
  byId("board-pattern").value = board.pattern;
});
rememberFields("board-size", "board-square", "board-pattern");

// A refusal is true of one state of the form and of the calibration, and goes when that does.
const situation = () => JSON.stringify([server.status?.run, state.id, state.stage, state.pairs_taken, fields()]);
const fields = () => ({ ...Object.fromEntries(new FormData(form)), distance: byId("distance").value });

async function send(action, form) {
  refusal = null;
  try {
    await post(`calibration/${action}`, form);
  } catch (error) {
    if (!(error instanceof Silence)) refusal = { text: error.message, situation: situation() };
  }
  showRefusal();
}

function showRefusal() {
  if (refusal?.situation !== situation()) refusal = null;
  say(byId("board-error"), refusal?.text);
}

form.oninput = showRefusal;
form.onsubmit = (event) => {
  event.preventDefault();
  send("start", fields());
};
for (const action of ["resume", "finish", "cancel"]) byId(action).onclick = () => send(action, { id: state.id });

byId("use-other-board").onclick = async () => {
  const { id, other_board: { columns, rows, pattern } } = state;
  for (const [field, value] of [["board-size", `${columns}x${rows}`], ["board-pattern", pattern]]) {
    Object.assign(byId(field), { value }).dispatchEvent(new Event("input"));
  }
  await send("cancel", { id });
  if (!refusal) await send("start", fields());
};

for (const which of ["in-use", "latest"]) {
  byId(`${which}-report`).onclick = async (event) => {
    event.preventDefault();
    showPicture(byId("report-picture"), null);
    list(byId("report-summary"), which === "latest" ? state.summary : server.status?.instrument.calibration.summary ?? []);
    say(byId("report-error"), "");
    byId("report").showModal();
    await get(`calibration/reports/${which}`).then(
      (blob) => showPicture(byId("report-picture"), blob),
      (error) => say(byId("report-error"), error.message),
    );
  };
}
byId("report-close").onclick = () => byId("report").close();

repeat(() => !view.hidden && server.status, async () => {
  const isCollecting = state.stage === "collecting";
  let look = isCollecting ? await get(`calibration/look?after=${searched.number}`, 10000) : null;
  if (look?.number) searched = { number: look.number, isFound: Object.values(look.points).some(({ length }) => length) };
  // A search that finds nothing is slow, and whoever holds the board needs to see where it is.
  if (!isCollecting || !searched.isFound) look = await get("live?layer=visible&layer=thermal", 10000);
  if (!look.jpegs.visible) return 100;
  const bitmaps = await decodeJpegs(look.jpegs, tiles.map((tile) => tile.layer));
  tiles.forEach((tile, index) => {
    const points = look.points?.[tile.layer] ?? [];
    say(tile.aside, !isCollecting ? "" : points.length ? "board found" : "not found");
    const outlines = tile.layer === "visible" ? state.outlines : [];
    tile.draw(bitmaps[index], (...canvas) => mark(...canvas, outlines, points, look.taken));
  });
  return 60;
});

function mark(context, width, height, outlines, points, isTaken) {
  Object.assign(context, { fillStyle: "rgb(40 130 255 / 12%)", strokeStyle: "#1f74ff", lineWidth: 2 });
  for (const outline of outlines) {
    context.beginPath();
    for (const [x, y] of outline) context.lineTo(x * width, y * height);
    context.closePath();
    context.fill();
    context.stroke();
  }
  Object.assign(context, { fillStyle: isTaken ? "#fff" : "#19f06b", strokeStyle: "#000", lineWidth: 1 });
  for (const [x, y] of points) {
    context.beginPath();
    context.arc(x * width, y * height, 5, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
  }
}

onStatus((status) => {
  const rig = status?.instrument;
  for (const tile of tiles) tile.cover(coverFor(tile.layer, rig));
  for (const button of view.querySelectorAll("#board button, #collecting button")) button.disabled = !rig;
  if (!rig) return say(byId("guidance"), "Waiting for heatlight. The poses so far are kept.");
  state = rig.calibrator;
  showRefusal();
  showProgress(state);
  showInUse(rig.calibration);
});

function showProgress({ stage, verdict, message, summary, board, pairs_taken: taken, ...state }) {
  const guidance = byId("guidance");
  guidance.className = verdict ?? (stage === "failed" ? "failed" : "");
  say(guidance, stage === "idle" ? IDLE : verdict ? `${capitalised(verdict)} calibration. ${message}` : message);
  list(byId("calibration-summary"), summary);
  byId("latest-report").hidden = stage !== "done";
  form.hidden = !["idle", "done"].includes(stage);
  byId("collected").hidden = stage === "idle";
  const isAtWork = stage === "collecting" || stage === "solving";
  byId("collecting").hidden = !form.hidden || stage === "saving";
  byId("use-other-board").hidden = !(stage === "collecting" && state.other_board && !taken);
  byId("resume").hidden = isAtWork;
  byId("finish").disabled = !state.can_finish || stage === "solving";
  say(byId("cancel"), isAtWork ? "Cancel" : "Discard");
  say(byId("board-name"), board);
  const wanted = stage === "collecting" ? state.pairs_wanted : taken;
  Object.assign(byId("poses"), { max: wanted || 1, value: taken });
  say(byId("poses-text"), wanted > taken ? `${taken} of ${wanted}` : `${taken}`);
  byId("coverage").value = state.coverage;
  say(byId("coverage-text"), `${Math.round(100 * state.coverage)}%`);
}

function showInUse({ standing, description, has_report: hasReport }) {
  byId("in-use-standing").className = `badge ${standing === "none" ? "bad" : standing}`;
  say(byId("in-use-standing"), capitalised(standing));
  say(byId("in-use-text"), description);
  byId("in-use-report").hidden = !hasReport;
}
