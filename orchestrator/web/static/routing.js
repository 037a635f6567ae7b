// Every agent's ladder under the config as it is now.

import { use } from "./api.js";
import { h } from "./dom.js";
import { rung } from "./format.js";
import { choice, empty, heading, loaded, note, search, table } from "./parts.js";
import { amend, here } from "./route.js";
import { TIERS, arrow, chip } from "./rungs.js";

export function routingPage() {
  const { escalate = "", find = "" } = here().query;
  const asked = choice("Routing", { "": "As configured", yes: "With --escalate" }, escalate, (value) =>
    amend({ escalate: value }),
  );
  return [
    heading("Routing", "The model that each agent gets at each attempt, and the rule that chooses it.", asked),
    loaded(use(escalate ? "routing?escalate=yes" : "routing"), ({ agents, warnings, profile, runtime, auto }) => {
      const fitting = agents.filter((agent) => agent.name.toLowerCase().includes(find.toLowerCase()));
      const ordered = fitting.toSorted((one, other) => TIERS.indexOf(one.tier) - TIERS.indexOf(other.tier));
      const reasons = new Set(agents.map((agent) => agent.disabled).filter(Boolean));
      return [
        auto && note(`${auto}.`, "paused"),
        [...reasons].map((reason) => note(`a soft failure is not re-spawned: ${reason}.`)),
        warnings.map((warning) => note(warning, "exhausted")),
        h(
          "section.card",
          h("div.toolbar", search("Find an agent"), h("small", `Profile ${profile}, runtime ${runtime}`)),
          fitting.length
            ? table(["Agent", "Ladder", "Tier", "Phase", "Rule", "#Attempts"], ordered.map(row))
            : empty("No agent fits", "Add your own as `.claude/agents/NAME.md`."),
        ),
      ];
    }),
  ];
}

function row({ name, phase, tier, routes, levels, disabled, max_escalations, fallbacks, auto_models }) {
  const step = (route, at) => [at > 0 && arrow(), chip(levels[at], rung(route.model, route.effort))];
  const judged = auto_models.length > 0;
  const rules = [...new Set(routes.map((route) => route.rule))].join(", ");
  return [
    h("b", name),
    [
      judged && [`AUTO starts it on one of ${auto_models.join(", ")}`, h("small", "Without a decision:")],
      h("span.path.wraps", routes.map(step)),
      fallbacks.length > 0 && h("small", `on a limit: ${fallbacks.join(", ")}`),
    ],
    h("span.word", tier ?? "none"),
    h("span.word", phase ?? "none"),
    h("code", judged ? `auto, or else ${rules}` : rules),
    disabled || !max_escalations ? "1" : `up to ${max_escalations + 1}`,
  ];
}
