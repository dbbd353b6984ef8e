// The dark frame and the grey card. Each is a press, and is followed like a shot.

import { byId, say } from "./dom.js";
import { isUnderWay, onPresses, ownPresses, press } from "./presses.js";
import { server } from "./state.js";

const KINDS = ["dark-frame", "grey-card"];

for (const kind of KINDS) byId(kind).onclick = () => press(kind);

// A rig with no file has forgotten what an earlier server measured.
const endOf = (own) => own?.state === "done" && server.status && own.run !== server.status.run
  ? "Measured before heatlight was restarted. What is in use now is given above." : own?.reasons.join(" ");

onPresses(() => {
  const rig = server.status?.instrument;
  const [latest] = ownPresses();
  for (const kind of KINDS) {
    // A failure is shown only until the next press: by then it may no longer be true.
    const own = latest?.kind === kind ? latest : null;
    const outcome = byId(`${kind}-outcome`);
    byId(kind).disabled = !rig || rig.presses.some(isUnderWay) || isUnderWay(latest);
    say(outcome, isUnderWay(own) ? (rig ? "Measuring…" : "Not known until heatlight is back.") : endOf(own));
    outcome.classList.toggle("error", own?.state === "failed");
    say(byId(`${kind}-in-use`), rig?.colour[kind]);
  }
});
