// Drawing a shot's corrections over it.

import { byId } from "./dom.js";
import { blobOf } from "./server.js";

const WIDTH = 1000;
const COLOURS = { "same-material": "#ff9d00", "same-light": "#3fa9ff", reference: "#19f06b", mask: "#ff00c8", erase: "#fff" };
const MASK_OPACITY = 0.45;
const canvas = byId("marks");
const context = canvas.getContext("2d");

// The mask as a tinted, see-through picture.
export async function maskPicture(base64) {
  if (!base64) return null;
  const bitmap = await createImageBitmap(blobOf(base64));
  const tinted = Object.assign(document.createElement("canvas"), { width: bitmap.width, height: bitmap.height });
  const pen = tinted.getContext("2d");
  pen.drawImage(bitmap, 0, 0);
  const image = pen.getImageData(0, 0, tinted.width, tinted.height);
  for (let at = 0; at < image.data.length; at += 4) image.data.set([255, 0, 200, image.data[at] * MASK_OPACITY], at);
  pen.putImageData(image, 0, 0);
  return tinted;
}

// `steps` are those that the server has not answered yet, and the one being made.
export function draw({ size, marks, mask }, steps) {
  const scale = WIDTH / size[0];
  Object.assign(canvas, { width: WIDTH, height: Math.round(size[1] * scale) });
  const screenPx = WIDTH / (canvas.clientWidth || WIDTH);
  if (mask) context.drawImage(mask, 0, 0, canvas.width, canvas.height);
  const pairs = (tool, rows) => rows.map(([x0, y0, x1, y1]) => ({ tool, points: [[x0, y0], [x1, y1]] }));
  const boxes = marks.reference ? [marks.reference.box_px].map(([x, y, w, h]) => [x, y, x + w - 1, y + h - 1]) : [];
  const kept = [...pairs("same-material", marks.same_material), ...pairs("same-light", marks.same_light), ...pairs("reference", boxes)];
  for (const { tool, points, radius_px: radius } of [...kept, ...steps.filter((step) => step?.points)]) {
    const path = pathOf(tool, points.map((point) => point.map((value) => (value + 0.5) * scale)), 5 * screenPx);
    Object.assign(context, { lineCap: "round", lineJoin: "round", globalAlpha: radius ? MASK_OPACITY : 1 });
    const pens = radius ? [[COLOURS[tool], 2 * radius * scale]] : [["#000", 4 * screenPx], [COLOURS[tool], 2 * screenPx]];
    for (const [strokeStyle, lineWidth] of pens) Object.assign(context, { strokeStyle, lineWidth }).stroke(path);
  }
}

function pathOf(tool, points, dotRadius) {
  const path = new Path2D();
  const [[x0, y0], [x1, y1]] = [points[0], points.at(-1)];
  if (tool === "reference") {
    path.rect(x0, y0, x1 - x0, y1 - y0);
    return path;
  }
  path.moveTo(x0, y0);
  for (const [x, y] of points) path.lineTo(x + 0.01, y); // a path of no length is not drawn
  for (const [x, y] of tool.startsWith("same") ? points : []) {
    path.moveTo(x + dotRadius, y);
    path.arc(x, y, dotRadius, 0, 2 * Math.PI);
  }
  return path;
}
