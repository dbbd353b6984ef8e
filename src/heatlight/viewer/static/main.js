// Views, keys, and the banner.

import "./calibrate.js";
import "./colour.js";
import { byId, isTyping, say } from "./dom.js";
import "./live.js";
import * as review from "./review.js";
import "./shutter.js";
import { onStatus, server, watchServer } from "./state.js";

const links = [...document.querySelectorAll("nav a")];
let hasRig = null;

function route() {
  if (hasRig === null) return;
  const [asked, shotId] = location.hash.slice(1).split("/");
  const name = hasRig ? (["calibrate", "review"].includes(asked) ? asked : "live") : "review";
  for (const link of links) {
    const isCurrent = link.hash === `#${name}`;
    link.hidden = !hasRig && !isCurrent;
    link.setAttribute("aria-current", isCurrent && "page");
    byId(`${link.hash.slice(1)}-view`).hidden = !isCurrent;
  }
  if (name === "review") review.enter(/^(shot|burst)-\d+$/.test(shotId) ? shotId : null);
}

onStatus((status) => {
  const problems = status?.problems ?? [server.problem];
  say(byId("alarm-text"), problems.join(" "));
  byId("alarm").hidden = !problems.length;
  byId("other-session").hidden = !server.isOnOtherSession;
  if (!status) return;
  const { session, shots, instrument: rig } = status;
  document.title = `${session} · heatlight`;
  say(byId("session"), [session, rig?.name, `${shots} shot${shots === 1 ? "" : "s"}`].filter(Boolean).join("  ·  "));
  if (hasRig !== Boolean(rig)) {
    hasRig = Boolean(rig);
    route();
  }
});
watchServer();

byId("other-session").onclick = () => {
  history.replaceState(null, "", location.pathname + location.search);
  location.reload();
};
addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  // A held Enter would press the focused button again and again.
  if (event.repeat && event.key === "Enter" && event.target.matches("button")) event.preventDefault();
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.key === "Escape") return event.target.blur();
  if (isTyping(event) || document.querySelector("dialog[open]")) return;
  const isMatch = (control) => control.dataset.key === event.key.toLowerCase() && control.offsetParent;
  [...document.querySelectorAll("[data-key]")].find(isMatch)?.click();
});
for (const control of document.querySelectorAll("[data-key]")) {
  control.title = `Key: ${control.dataset.key.toUpperCase()}`;
  control.setAttribute("aria-keyshortcuts", control.dataset.key);
}
