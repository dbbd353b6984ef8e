// The page as a whole: its header, banners and keys, and what is done around each drawing.

import { calibrateView } from "./calibrate.js";
import { liveKey, liveView } from "./live.js";
import { unsavedBanner } from "./notes.js";
import { capitalised, counted, html, isTyping, key, render } from "./parts.js";
import { burstBar, pressBanners } from "./presses.js";
import { reviewKey, reviewView } from "./review.js";
import { route, state, update } from "./state.js";

const VIEWS = { live: liveView, calibrate: calibrateView, review: reviewView };
const EVENTS = [
  "click", "input", "change", "submit", "keydown", "focusin", "focusout",
  "pointerdown", "pointermove", "pointerup", "pointercancel", "hashchange", "resize", "visibilitychange",
];
const LOST = "The connection to heatlight is lost. Saved shots are safe. Check that it is still running.";
const lastNews = new WeakMap();
let touched = null; // the section that the user last acted in

function page() {
  const { view } = route();
  const { session, shots, bursts, instrument } = state.lastStatus ?? {};
  const names = instrument ? Object.keys(VIEWS) : ["review"];
  const { outage, status } = state;
  const problems = outage ? [outage.kind === "silence" ? LOST : outage.message] : status?.problems ?? [];
  return html`
    <header>
      <h1><img src="/static/icon.svg" alt="" /><span>heatlight</span></h1>
      <nav aria-label="Views">
        ${names.map((name) => html`
          <a href="#${name}" aria-current=${name === view && "page"} ...${key(name[0])}>${capitalised(name)}</a>`)}
      </nav>
      <p id="session">
        <span>${[session, instrument?.name].filter(Boolean).join(" · ")}</span>
        ${view && html`<span> · ${counted(shots, "shot")}${bursts > 0 && ` · ${counted(bursts, "burst")}`}</span>`}
      </p>
    </header>
    ${view && burstBar()}
    <div id="banners" role="alert">
      <p id="alarm" hidden=${!problems.length}>
        ${problems.join(" ")}
        ${outage?.kind === "other session" && html`<button onClick=${openOtherSession}>Open that session</button>`}
      </p>
      ${pressBanners()}${unsavedBanner()}
    </div>
    ${view && html`<main id="${view}-view" key=${view}>${VIEWS[view]()}</main>`}`;
}

const openOtherSession = () => location.replace(location.pathname);

const scrollerOf = (node) => (getComputedStyle(node).overflowY === "auto" ? node : scrollerOf(node.parentElement));

function draw() {
  const field = isTyping(document.activeElement) && document.activeElement;
  const scroller = field && scrollerOf(field.parentElement);
  const place = () => field.getBoundingClientRect().top - scroller.getBoundingClientRect().top;
  const before = field && place();
  render(page(), document.body);
  if (state.status) document.title = `${state.status.session} · heatlight`;
  // What lies above a field can grow, as when a result arrives. The field then stays where it was.
  if (field.isConnected && place() !== before) scroller.scrollTop += place() - before;
  revealAnswers();
}

// The one rule for small screens: an answer to what the user has just done is scrolled into view,
// and again if its section grows. Progress changes all the time, so `data-news` says what counts.
function revealAnswers() {
  for (const node of document.querySelectorAll("section [role=status], section [role=alert]")) {
    const said = node.dataset.news ?? node.textContent;
    const news = said && `${said} ${node.closest("section").offsetHeight}`;
    if (news && news !== lastNews.get(node) && touched?.contains(node)) node.scrollIntoView({ block: "nearest" });
    lastNews.set(node, news);
  }
}

addEventListener("keydown", (event) => {
  // A held Enter would press the focused button again and again.
  if (event.repeat && event.key === "Enter") event.target.matches("textarea") || event.preventDefault();
  if (event.ctrlKey || event.metaKey || event.altKey || state.calibrate.report) return;
  if (!isTyping(event.target) && !event.defaultPrevented) {
    ({ live: liveKey, review: reviewKey })[route().view]?.(event);
    const isMatch = (control) => control.dataset.key === event.key.toLowerCase();
    if (!event.repeat) [...document.querySelectorAll("[data-key]")].find(isMatch)?.click();
  }
  const isLeaving = event.key === "Escape" || (event.key === "Enter" && event.target.matches("input:not(form *)"));
  if (isLeaving && !event.defaultPrevented) event.target.blur();
});
for (const type of ["click", "input", "pointerdown"]) {
  addEventListener(type, ({ target }) => (touched = target.closest("section")), { capture: true });
}
for (const type of EVENTS) addEventListener(type, update);

// The link's token has become a cookie, and need not stay in the address bar.
history.replaceState(null, "", location.pathname + location.hash);
addEventListener("draw", draw);
setInterval(update, 200);
update();
