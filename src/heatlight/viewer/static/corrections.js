// Correcting the open shot. Each step is saved at once, and can be undone, also after a reload.
// A mark is { tool, points }, with an albedo if it is a reference. A step adds or removes one.

import { alert, bound, field, html, key, standardBase64 } from "./parts.js";
import { amend, post } from "./server.js";
import { route, state, whenever } from "./state.js";
import { moveProbe, openShot, pixelValues, pointAt, probe, wipePicture } from "./wipe.js";

const TOOLS = {
  "same-material": ["Same material", "Click two points of one material, such as one wall in sun and in shadow."],
  "same-light": ["Same light", "Click two points under one light, such as either side of a painted edge."],
  mask: ["Mask", "Brush over what is warm or cold of itself: people, engines, water."],
  erase: ["Unmask", "Brush over the mask to take it away."],
  reference: ["Reference", "Drag a box inside a patch of known albedo. A grey card's is 0.18."],
};
const UNANSWERED = "heatlight did not answer. If that step does not appear, make it again.";
const { marking, kept } = state;

const isBrush = (tool) => tool === "mask" || tool === "erase";
const isHint = (tool) => tool.startsWith("same");
const markName = ({ tool, points }) => `${TOOLS[tool][0]} ${points.map((point) => point.join(",")).join(" to ")}`.trim();
const selectedMark = () => openShot().marks.find((mark) => markName(mark) === marking.selected);
// A mark that was begun on another shot is forgotten.
const making = () => (marking.making?.shotId === route().shotId ? marking.making.step : null);

function send(step) {
  marking.steps.push({ shotId: route().shotId, step });
  Object.assign(marking, { making: null, error: null });
}

whenever(() => marking.steps.length, async () => {
  const [{ shotId, step }] = marking.steps;
  await save(shotId, step).catch(({ kind, message }) =>
    (marking.error = { shotId, text: kind === "silence" ? UNANSWERED : message }));
  marking.steps.shift();
  if (!marking.steps.length && document.activeElement.id !== "mark-albedo") marking.albedo = null;
});

// This window's steps can be undone only while nobody else has made one.
async function save(shotId, step) {
  const history = (kept.undo[shotId] ??= []);
  const isUndo = step.tool === "undo";
  if (isUndo && !history.length) return;
  const form = isUndo ? { tool: "restore", restored: history.at(-1)[0], replaced: history.at(-1)[1] } : step;
  const [before, details] = await post(`shots/${shotId}/corrections`, { step: form });
  amend(`shots/${shotId}/details`, details);
  if (isUndo) history.pop();
  else if (details.marks_version !== before) history.push([before, details.marks_version]);
  state.wipe.correctedShot = shotId;
  if (step.tool === "reference") marking.selected = markName({ ...step, points: corners(step.points) });
}

const corners = ([a, b]) => [Math.min, Math.max].map((pick) => [pick(a[0], b[0]), pick(a[1], b[1])]);

// The pointer and the keyboard make a mark the same way: begin it, move the probe, and end it.
function begin() {
  const { tool } = marking;
  const step = { tool, points: [probe(), probe()] };
  if (isBrush(tool)) step.radius_px = Math.ceil(kept.fields.brush * Math.max(...openShot().size_px) / 100);
  Object.assign(marking, { making: { shotId: route().shotId, step }, isHidden: false, error: null });
}

function extend() {
  const step = making();
  if (step) step.points = [...(isBrush(step.tool) ? step.points : step.points.slice(0, 1)), probe()];
}

const end = () => send(marking.tool === "reference" ? { ...making(), albedo: kept.fields["patch-albedo"] } : making());

const HANDLERS = {
  onPointerDown(event) {
    if (event.button || !event.isPrimary) return;
    pointAt(event);
    if (!marking.tool) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    extend();
    if (making() && isHint(marking.tool)) end();
    else begin();
  },
  onPointerMove(event) {
    if (!event.isPrimary) return;
    pointAt(event);
    extend();
  },
  onPointerUp: (event) => event.isPrimary && making() && !isHint(marking.tool) && end(),
  onPointerCancel: () => (marking.making = null),
  onKeyDown(event) {
    moveProbe(event);
    extend();
    if (event.key === "Enter" && marking.tool && !event.repeat) (making() ? end : begin)();
    if (event.key === "Escape" && making()) {
      event.preventDefault(); // the tool and the focus stay
      marking.making = null;
    }
  },
};

function choose(tool) {
  Object.assign(marking, { tool, making: null, error: null });
  if (!tool) return;
  document.getElementById("wipe").focus({ preventScroll: true });
  requestAnimationFrame(() => document.getElementById("sides")?.scrollIntoView({ block: "nearest" }));
}

export function correctionsKey(event) {
  if (!openShot()) return;
  if (event.key === "Escape") choose(null);
  if (["Delete", "Backspace"].includes(event.key) && selectedMark()) remove();
}

function remove() {
  const { tool, points } = selectedMark();
  send({ tool, points, remove: true });
  marking.selected = null;
}

export function corrections(details) {
  const { tool, error } = marking;
  const { shotId } = route();
  const waiting = marking.steps.filter((entry) => entry.shotId === shotId).map(({ step }) => step);
  const help = waiting.length ? "Working…" : making() && isHint(tool) ? "Now the second point." : TOOLS[tool]?.[1];
  const problem = error && (error.shotId === shotId ? error.text : `${error.shotId}: ${error.text}`);
  // A phone hides the verdict while a tool is in hand, and a mask can change it.
  const maskVerdict = tool && details.mask_png && details.quality !== "good" && details.reasons[0];
  const unsaved = [...waiting, making()].filter((step) => step?.points && !step.remove);
  return html`
    ${wipePicture(details, !marking.isHidden && overlay(details, unsaved), HANDLERS)}
    <div id="controls">
      <div id="tools" role="toolbar" aria-label="Corrections">
        ${Object.entries(TOOLS).map(([name, [label]]) => html`
          <button aria-pressed=${name === tool} onClick=${() => choose(name === tool ? null : name)}>${label}</button>`)}
        <button id="undo" disabled=${kept.undo[shotId]?.at(-1)?.[1] !== details.marks_version} ...${key("u")}
          onClick=${() => send({ tool: "undo" })}>Undo</button>
        <button disabled=${!details.marks_version || waiting.length > 0}
          onClick=${() => send({ tool: "restore", replaced: details.marks_version })}>Clear</button>
      </div>
      <p id="tool-help" class="quiet" role="status">${(waiting.length > 0 || !problem) && help}</p>
      ${alert("tool-error", problem ?? details.marks_problem ?? maskVerdict)}
      ${tool && html`
        <div class="row">
          <label hidden=${!isBrush(tool)}>
            Brush<input ...${field("brush")} type="range" min="1" max="12" />
          </label>
          <label hidden=${tool !== "reference"}>
            Next patch's albedo<input ...${field("patch-albedo")} maxlength="60" />
          </label>
          <p id="tool-keys" class="quiet">Or by keys: Enter, the arrows, Enter.</p>
          <button id="put-down" onClick=${() => choose(null)}>Done</button>
        </div>`}
      ${details.marks.length > 0 && markControls(details.marks)}
      ${pixelValues()}
    </div>`;
}

// A patch's own field shows the albedo that is in use, except while a new one is typed or sent.
function markControls(marks) {
  const chosen = selectedMark();
  const changeAlbedo = ({ target }) => send({ tool: "reference", points: chosen.points, albedo: target.value });
  return html`
    <div id="mark-controls" class="row">
      <select id="mark" aria-label="Selected mark" ...${bound(marking, "selected")} value=${chosen ? marking.selected : ""}>
        <option value="">Select a mark</option>
        ${marks.map((mark) => html`<option>${markName(mark)}</option>`)}
      </select>
      ${chosen?.albedo && html`
        <input id="mark-albedo" aria-label="This patch's albedo" maxlength="60" ...${bound(marking, "albedo")}
          value=${marking.albedo ?? chosen.albedo} onChange=${changeAlbedo}
          onBlur=${() => marking.steps.length || (marking.albedo = null)} />`}
      <button disabled=${!chosen} title="Key: Delete" onClick=${remove}>Delete</button>
      <button aria-pressed=${marking.isHidden} onClick=${() => (marking.isHidden = !marking.isHidden)} ...${key("h")}>
        Hide
      </button>
    </div>`;
}

function overlay({ size_px: [width, height], marks, mask_png: mask }, unsaved) {
  return html`
    <svg id="marks" viewBox="-0.5 -0.5 ${width} ${height}">
      ${mask && html`
        <mask id="mask-shape">
          <image href="data:image/png;base64,${standardBase64(mask)}" x="-0.5" y="-0.5" width=${width} height=${height}
            preserveAspectRatio="none" />
        </mask>
        <rect class="masked ${marking.selected === "Mask" ? "selected" : ""}" mask="url(#mask-shape)"
          x="-0.5" y="-0.5" width=${width} height=${height} />`}
      ${[...marks.filter(({ points }) => points.length), ...unsaved].map((mark) => shape(mark, width))}
    </svg>`;
}

function shape(mark, pictureWidth) {
  const { tool, points, radius_px: radius } = mark;
  if (radius) return html`<path class="stroke ${tool}" d="M${points.join("L")}" stroke-width=${2 * radius} />`;
  const [[x0, y0], [x1, y1]] = points;
  const r = pictureWidth / 130;
  const ring = ([x, y]) => `M${x - r},${y}a${r},${r} 0 1 0 ${2 * r},0a${r},${r} 0 1 0 ${-2 * r},0`;
  const d = isHint(tool) ? `M${points.join("L")}${points.map(ring).join("")}` : `M${x0},${y0}H${x1}V${y1}H${x0}Z`;
  return html`
    <g class="${tool} ${markName(mark) === marking.selected ? "selected" : ""}"
      onClick=${() => (marking.selected = markName(mark))}>
      <path class="target" d=${d} /><path class="outline" d=${d} /><path d=${d} />
    </g>`;
}
