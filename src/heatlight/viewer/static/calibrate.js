// The Calibrate view: the board, the dark frame and the grey card.

import { alert, badge, BANDS, capitalised, dateText, drawPictures, field, html, livePicture, options, progress, reasons } from "./parts.js";
import { isUnderWay, latestPress, press } from "./presses.js";
import { asker, fetched, get } from "./server.js";
import { lastRig, rig, route, setField, state, whenever } from "./state.js";

const GUIDANCE = {
  idle: "To align the cameras, warm the board, enter its size and start. Poses are taken by themselves.",
  collecting: "Looking for the board.",
  solving: "Fitting the poses.",
  saving: "Saving the calibration.",
  paused: "The poses from before heatlight stopped are kept. Use them only if neither camera has been moved or refocused since.",
};
const PATTERNS = { chessboard: "Chessboard", circles: "Circles", staggered: "Staggered circles" };
const MEASUREMENTS = {
  "dark-frame": {
    title: "First, the dark frame",
    help: "It finds what the colour camera reads with no light, so that shadows come out right. Cap its lens.",
    button: "Take a dark frame",
    due: "These camera settings need a dark frame.",
    inUse: ({ black_level_dn: black, settings }) =>
      `Black is ${black.toFixed(1)} counts, from the ${settings.black_level_source ?? "camera"}.`,
  },
  "grey-card": {
    title: "Then the grey card",
    help: "It finds the colour of the light, so that grey things come out grey. "
      + "Fill the middle of the view with an evenly lit grey card.",
    button: "Measure the grey card",
    due: "The new dark frame needs the grey card.",
    inUse: ({ white_balance: [red, , blue], settings }) =>
      `Red ×${red.toFixed(2)} and blue ×${blue.toFixed(2)}, from the ${settings.white_balance_source ?? "camera"}.`,
  },
};
const { calibrate } = state;
let searchedFrame = 0;

const isCollecting = () => lastRig().calibrator.stage === "collecting";
const latestSearch = () => (isCollecting() && lastRig().calibrator.step) || {};

// What was typed last, or else the board of the calibration in use.
function boardForm() {
  const [{ fields }, { board }] = [state.kept, lastRig().calibration];
  return {
    board: fields["board-size"] ?? (board ? `${board.columns}x${board.rows}` : "9x6"),
    square: fields["board-square"] ?? String(board?.square_mm ?? ""),
    pattern: fields["board-pattern"] ?? board?.pattern ?? "chessboard",
    distance: fields.distance,
  };
}

const [ask, refusal] = asker(() => {
  const { id, stage, taken } = lastRig().calibrator;
  return [state.lastStatus.run, id, stage, taken, boardForm()];
});
const send = (action) => ask(`calibration/${action}`, action === "start" ? boardForm() : { id: lastRig().calibrator.id });

async function useOtherBoard() {
  const { columns, rows, pattern } = latestSearch().other_board;
  setField("board-size", `${columns}x${rows}`);
  setField("board-pattern", pattern);
  if (await send("cancel")) await send("start");
}

// Points are drawn on the very frames in which they were found.
whenever(() => route().view === "calibrate" && rig(), async () => {
  const searched = isCollecting() && await get("calibration/look", { after: searchedFrame }, 10000);
  // A search that finds nothing is slow, and whoever holds the board needs to see where it is.
  const { jpegs, number, step } = searched || await get("live", { layers: BANDS }, 10000);
  if (!jpegs) return 100;
  await drawPictures("calibrate", jpegs);
  calibrate.step = step;
  if (step) searchedFrame = number;
  return 60;
});

export function calibrateView() {
  const { calibrator, calibration: inUse } = lastRig();
  const { stage, verdict, message } = calibrator;
  const said = message ?? latestSearch().message ?? GUIDANCE[stage];
  const guidance = verdict ? `${capitalised(verdict)} calibration. ${said}` : said;
  return html`
    <div id="board-stage">
      <p id="guidance" class=${verdict ?? (stage === "failed" ? "failed" : "")} role="status">
        ${rig() ? guidance : "Waiting for heatlight. The poses so far are kept."}
      </p>
      <div id="board-tiles">${BANDS.map(boardTile)}</div>
    </div>
    <aside>
      <section>
        ${["idle", "done"].includes(stage) ? boardFields() : collected(calibrator)}
        ${alert("board-error", refusal())}
        ${reasons("calibration-summary", calibrator.summary)}
        ${stage === "done" && reportLink("latest", "Open this calibration's report")}
      </section>
      <section>
        <h2>Calibration in use${badge(capitalised(inUse.standing), inUse.standing)}</h2>
        <p id="in-use-text">${inUse.description}</p>
        ${inUse.summary && reportLink("in-use", "Open its report")}
      </section>
      ${Object.keys(MEASUREMENTS).map(measurement)}
    </aside>
    ${calibrate.report && report(calibrate.report === "latest" ? calibrator.summary : inUse.summary)}`;
}

function boardTile(band) {
  const points = (isCollecting() && calibrate.step?.[`${band}_xy`]) || [];
  const outlines = (band === "visible" && lastRig().calibrator.step?.outlines_xy) || [];
  const [width, height] = lastRig().info[band].size_px;
  return html`
    <figure data-layer=${band}>
      <figcaption>
        <b>${capitalised(band)}</b>
        <span class="aside">${isCollecting() && (points.length ? "board found" : "not found")}</span>
      </figcaption>
      <div class="picture">
        ${livePicture(band, 4000)}
        <svg viewBox="-0.5 -0.5 ${width} ${height}" class=${calibrate.step?.taken ? "taken" : ""}>
          ${outlines.map((outline) => html`<polygon points=${outline.join(" ")} />`)}
          ${points.map(([x, y]) => html`<circle cx=${x} cy=${y} r=${width / 128} />`)}
        </svg>
      </div>
    </figure>`;
}

function boardFields() {
  const { board, square, pattern } = boardForm();
  const start = (event) => {
    event.preventDefault();
    send("start");
  };
  return html`
    <form id="board" class="fields" onSubmit=${start}>
      <label>Inner corners<input ...${field("board-size", board)} maxlength="40" autocapitalize="none" /></label>
      <label>Square, mm
        <input ...${field("board-square", square)} maxlength="40" inputmode="decimal" placeholder="optional" />
      </label>
      <label class="wide">Pattern<select ...${field("board-pattern", pattern)}>${options(PATTERNS)}</select></label>
      <button class="primary wide" disabled=${!rig()}>Start calibrating</button>
    </form>`;
}

function collected({ stage, board, taken, step, can_finish: canFinish }) {
  const [wanted, coverage] = [latestSearch().pairs_wanted ?? taken, step?.coverage ?? 0];
  const isAtWork = stage === "collecting" || stage === "solving";
  return html`
    <div id="collected" role="status" data-news=${stage}>
      <h2 id="board-name">${board}</h2>
      <p class="gauge">
        Poses <b id="poses-text">${taken}${wanted > taken && ` of ${wanted}`}</b>${progress(taken, wanted)}
      </p>
      <p class="gauge">View covered <b id="coverage-text">${Math.round(100 * coverage)}%</b>${progress(coverage, 1)}</p>
      ${latestSearch().other_board && !taken && html`
        <button id="use-other-board" class="primary" onClick=${useOtherBoard}>Use the board in view</button>`}
      <fieldset class="row" disabled=${!rig() || stage === "saving"}>
        ${!isAtWork && html`<button class="primary" onClick=${() => send("resume")}>Carry on</button>`}
        <button disabled=${!canFinish || stage === "solving"} onClick=${() => send("finish")}>Finish now</button>
        <button onClick=${() => send("cancel")}>${isAtWork ? "Cancel" : "Discard"}</button>
      </fieldset>
    </div>`;
}

function measurement(kind) {
  const { title, help, button, due, inUse } = MEASUREMENTS[kind];
  const { info, is_due: isDue, measured_at: { [kind]: measuredAt } } = lastRig();
  const when = measuredAt ? `Last measured ${dateText(measuredAt)}.` : "No measurement is on record.";
  const own = latestPress(kind);
  // A rig with no file has forgotten what an earlier server measured.
  const outcome = isUnderWay(own) ? "Measuring…" : own?.state === "done" && own.run !== state.lastStatus.run
    ? "Measured before heatlight was restarted. What is in use now is given above." : own?.reasons.join(" ");
  return html`
    <section>
      <h2>${title}</h2>
      <p class="quiet">${help}</p>
      <p id="${kind}-in-use">${inUse(info.visible)} ${when}</p>
      <p id="${kind}-advice" class="warning">${isDue[kind] && due}</p>
      <button id=${kind} onClick=${() => press(kind)}>${button}</button>
      <p id="${kind}-outcome" class=${own?.state === "failed" ? "error" : ""} role="status">${outcome}</p>
    </section>`;
}

const reportLink = (which, text) => html`<a href="#calibrate" onClick=${() => (calibrate.report = which)}>${text}</a>`;
// A ref is set before its node is in the page.
const showModal = (dialog) => queueMicrotask(() => dialog?.showModal());

function report(summary) {
  const { value: picture, error } = fetched(`calibration/reports/${calibrate.report}`, { version: summary });
  const close = () => (calibrate.report = null);
  return html`
    <dialog aria-label="Calibration report" ref=${showModal} onClose=${close}>
      <h2>Calibration report<button onClick=${close}>Close</button></h2>
      ${picture && html`<img id="report-picture" src=${picture} alt="Coverage, errors and an edge overlay" />`}
      ${alert("report-error", error?.message)}${reasons("report-summary", summary)}
    </dialog>`;
}
