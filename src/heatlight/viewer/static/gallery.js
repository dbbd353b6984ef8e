// One page of the session's shots and bursts.

import { badge, html, isTyping, options } from "./parts.js";
import { epoch, fetched, get } from "./server.js";
import { route, state, whenever } from "./state.js";

const LOOK_AGAIN_MS = 5000; // a change inside a result's folder is not in the session's revision
const RESULT_BADGES = {
  good: ["Albedo", "good"], weak: ["Weak albedo", "weak"], outdated: ["Out of date", "weak"],
  unusable: ["Forced albedo", "bad"], damaged: ["Result damaged", "bad"],
};
const { gallery } = state;
let scrolledTo = null;

export const isBurst = (id) => id.startsWith("burst-");
const goTo = (id) => route().view === "review" && history.replaceState(null, "", `#review/${id}`);

function listing() {
  const { page, show, search } = gallery;
  return fetched("shots", { query: { page, show, search }, version: [state.status?.revision, epoch(LOOK_AGAIN_MS)] });
}

// With no shot named, the newest.
whenever(() => route().view === "review" && !route().shotId && state.status, async () => {
  gallery.page = 0;
  const [newest] = (await get("shots", { show: gallery.show, search: gallery.search })).cards;
  if (newest && !route().shotId) goTo(newest.id);
  const { shots, bursts } = state.lastStatus;
  state.review.whyNone = !newest && (shots + bursts ? "No shot matches." : "This session has no shots yet.");
  return newest ? 0 : 500;
});

// To the next older or newer one that passes the filter, which the open one need not.
export function move(isToOlder) {
  const pageOf = listing().value?.page_of ?? {};
  const names = isToOlder ? Object.keys(pageOf) : Object.keys(pageOf).reverse();
  const next = names.slice(names.indexOf(route().shotId) + 1).find((name) => pageOf[name] !== null);
  if (!next || !(route().shotId in pageOf)) return;
  gallery.page = pageOf[next];
  goTo(next);
}

// One at a time, which leaves the browser's few connections free for the shutter and the status.
const thumbnailOf = ({ id, problem }) => (problem ? {} : fetched(`shots/${id}/thumbnail`, { lane: "cards" }));

function standing({ id, version, result, ...card }, thumbnail) {
  if (card.rejected.value) return ["Rejected", ""];
  if (card.problem || (thumbnail.error?.kind === "refusal" && state.status)) return ["Damaged", "bad"];
  if (card.retake) return ["Retake", "bad"];
  // A current result has the pair's verdict in it. Any other card needs the pixels to be judged.
  const isUnjudged = [null, "outdated"].includes(result);
  const isRefused = gallery.refused[version] ?? (isUnjudged && fetched(`shots/${id}/refused`, { version, lane: "cards" }).value);
  if (isRefused && result !== "unusable") return [isBurst(id) ? "Retake" : "Refused", "bad"];
  return RESULT_BADGES[result] ?? [];
}

function scrollToOpenCard(node) {
  const { shotId } = route();
  if (!node || shotId === scrolledTo || isTyping(document.activeElement)) return;
  scrolledTo = shotId;
  queueMicrotask(() => node.scrollIntoView({ block: "nearest", inline: "nearest" }));
}

function cardButton(card, thumbnail) {
  const { id, note, tags, rejected, source_name: source } = card;
  const isOpen = id === route().shotId;
  return html`
    <button key=${id} class="card ${rejected.value ? "rejected" : ""}" aria-current=${isOpen}
      ref=${isOpen ? scrollToOpenCard : null} onClick=${() => (location.hash = `review/${id}`)}>
      <div class="thumbnail">${thumbnail.value && html`<img src=${thumbnail.value} alt="" />`}</div>
      <div class="name">${id}</div>
      <div class="words">${[tags.value, note.value, source].filter(Boolean).join(", ").slice(0, 80)}</div>
      ${badge(...standing(card, thumbnail))}
    </button>`;
}

export function galleryPanel() {
  const { value, error } = listing();
  const { cards = [], page = 0, pages = 1 } = value ?? {};
  const thumbnails = cards.map(thumbnailOf); // which come before any verdict
  const filter = (changes) => Object.assign(gallery, changes, { page: 0 });
  return html`
    <section id="gallery" aria-label="Gallery">
      <div class="row">
        <input id="search" type="search" maxlength="200" placeholder="Search" value=${gallery.search}
          aria-label="Search ids, names, notes and tags" onInput=${({ target }) => filter({ search: target.value })}
          onKeyDown=${({ key }) => key === "Escape" && filter({ search: "" })} />
        <select id="show" aria-label="Show" value=${gallery.show} onInput=${({ target }) => filter({ show: target.value })}>
          ${options({ all: "All", kept: "Kept", rejected: "Rejected" })}
        </select>
      </div>
      <div id="cards">${cards.map((card, index) => cardButton(card, thumbnails[index]))}</div>
      <p class="quiet">${error?.message ?? (value && !cards.length && "No shots")}</p>
      <div class="row" id="pager" hidden=${pages === 1}>
        <button disabled=${page === 0} onClick=${() => (gallery.page = page - 1)}>Newer</button>
        <span>${page + 1}/${pages}</span>
        <button disabled=${page === pages - 1} onClick=${() => (gallery.page = page + 1)}>Older</button>
      </div>
    </section>`;
}
