// A batch with `match_top`: what was promised, what the sample showed, who answered, and what that cost.

import { h } from "./dom.js";
import { count, dollars, percent, some } from "./format.js";
import { amount, card, facts } from "./parts.js";

export function matchCard([batch, match]) {
  const { promised, share_seen, sampled, answered, items, top_model: top, cost_usd, top_cost_usd, reason } = match;
  const promise = `At least ${+(100 * promised).toPrecision(10)}% of its outputs are to match ${top}'s, in 9 runs of 10.`;
  const which = Object.keys(answered).some((model) => model !== top) ? "The rest" : "Its items";
  const share = ([model, outputs]) => amount(model, `${count(outputs)} (${percent(outputs / items)})`, outputs / items);
  return card(
    `${batch}: matching ${top}`,
    [promise, reason && ` ${which} went to ${top}, since ${reason}.`],
    h(
      "div.beside.match",
      facts({
        "Matched in the test": !reason && (share_seen == null ? "still sampling" : percent(share_seen, 1)),
        [`Sampled on ${top}`]: sampled > 0 && some(sampled, "item"),
        "Cost, with the sample": dollars(cost_usd),
        [`${top} alone`]: top_cost_usd != null && `about ${dollars(top_cost_usd)}`,
      }),
      items > 0 && h("ul.amounts", { "aria-label": "Outputs by model" }, Object.entries(answered).map(share)),
    ),
  );
}
