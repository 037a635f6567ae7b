// Pass rate against cost. The table beside a chart holds the same figures for a screen reader.

import { h, measure } from "./dom.js";
import { dollars, percent, ticks } from "./format.js";

const MARGIN = { left: 52, right: 28, top: 28, bottom: 46 };

/** Points are `{cost, rate, title}`, and may have a `label`, and be the `best` or stand `aside`. */
export function chart(id, points, costTitle, height) {
  const width = Math.max(measure(id).width, 240);
  const rates = points.map((point) => point.rate);
  const low = Math.max(Math.min(...rates) - 0.04, 0);
  const high = Math.min(Math.max(...rates) + 0.04, 1);
  const dearest = 1.05 * Math.max(...points.map((point) => point.cost), 1e-6);
  const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
  const x = (cost) => MARGIN.left + (cost / dearest) * (right - MARGIN.left);
  const y = (rate) => bottom - ((rate - low) / (high - low)) * (bottom - MARGIN.top);

  const joined = points.filter((point) => !point.aside).toSorted((one, other) => one.cost - other.cost);
  const steps = joined.map((point, at) =>
    at ? `H${x(point.cost)}V${y(point.rate)}` : `M${x(point.cost)},${y(point.rate)}`,
  );
  const dot = ({ cost, rate, title, label, best, aside }) => {
    const [cx, cy] = [x(cost), y(rate)];
    // Nothing stands above and to the left of a point on a frontier.
    const anchor = cx < MARGIN.left + 80 ? "middle" : "end";
    return h(
      "g.point",
      { class: best ? "best" : aside && "aside" },
      h("title", title),
      best ? h("path.dot", { d: `M${cx},${cy - 8}l8,8-8,8-8-8z` }) : h("circle.dot", { cx, cy, r: 4.5 }),
      label && h("text.label", { x: cx, y: cy + (aside ? 21 : -14), "text-anchor": anchor }, label),
    );
  };
  return h(
    "div.chart",
    { id },
    h(
      "svg",
      { width, height, role: "img", "aria-label": `Pass rate against ${costTitle}` },
      ticks(low, high, 5).map((rate) => [
        h("path.grid", { d: `M${MARGIN.left},${y(rate)}H${right}` }),
        h("text", { x: MARGIN.left - 8, y: y(rate) + 4, "text-anchor": "end" }, percent(rate)),
      ]),
      ticks(0, dearest, width / 110).map((cost) =>
        h("text", { x: x(cost), y: bottom + 18, "text-anchor": "middle" }, dollars(cost)),
      ),
      h(
        "text",
        { x: (MARGIN.left + right) / 2, y: height - 8, "text-anchor": "middle" },
        `Pass rate against ${costTitle}`,
      ),
      h("path.steps", { d: steps.join("") }),
      points.map(dot),
    ),
  );
}
