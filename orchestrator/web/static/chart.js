// Pass rate against cost. The table beside a chart holds the same figures for a screen reader.

import { h, measure } from "./dom.js";
import { dollars, percent, ticks } from "./format.js";

const MARGIN = { left: 52, right: 28, top: 28, bottom: 46 };
const LETTER = { width: 6.8, height: 14 };

/** Points are `{cost, rate, title}`, and may have a `label`, a shorter `tag` for where that has no room, and be the `best` or stand `aside`. */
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
  const labels = placeLabels(points, x, y, width);
  const dot = (point) => {
    const { cost, rate, title, best, aside } = point;
    const [cx, cy, label] = [x(cost), y(rate), labels.get(point)];
    return h(
      "g.point",
      { class: best ? "best" : aside && "aside" },
      h("title", title),
      best ? h("path.dot", { d: `M${cx},${cy - 8}l8,8-8,8-8-8z` }) : h("circle.dot", { cx, cy, r: 4.5 }),
      label && h("text.label", { x: label.left, y: label.bottom - 3 }, label.text),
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

/** Each label goes where it covers no other and no point. The best point chooses first. */
function placeLabels(points, x, y, width) {
  const box = (left, bottom, across) => ({ left, right: left + across, top: bottom - LETTER.height, bottom });
  const taken = points.map(({ cost, rate }) => box(x(cost) - 5, y(rate) + 7, 10));
  const isApart = (a, b) => a.right < b.left || b.right < a.left || a.bottom <= b.top || b.bottom <= a.top;
  const isFree = (one) => one.left > MARGIN.left && one.right < width && taken.every((other) => isApart(one, other));
  const places = ({ cost, rate }, text) => {
    const [cx, cy, across] = [x(cost), y(rate), LETTER.width * text.length];
    const spots = [
      [cx + 7, cy + 22],
      [cx - across - 3, cy - 8],
      [cx - across / 2, cy - 9],
      [cx + 7, cy - 8],
      [cx - across - 3, cy + 23],
    ];
    return spots.map(([left, bottom]) => ({ ...box(left, bottom, across), text }));
  };
  const labels = new Map();
  for (const point of points.toSorted((one, other) => !!other.best - !!one.best)) {
    const found = [point.label, point.tag].flatMap((text) => (text ? places(point, text) : [])).find(isFree);
    if (found) taken.push(found);
    labels.set(point, found);
  }
  return labels;
}
