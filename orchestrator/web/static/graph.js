// The run's tasks and what each needs. Only the nodes and arrows near the screen are in the document.

import { cached, costOf, escalated, unverified } from "./board.js";
import { h, measure, redraw } from "./dom.js";
import { count, some } from "./format.js";
import { icon } from "./icons.js";
import { layout } from "./layout.js";
import { choice, empty, progress, stateIcon, tally } from "./parts.js";
import { amend, amended, here, href } from "./route.js";
import { legend, path } from "./rungs.js";

const WIDTH = 236;
const HEIGHT = 78;
const BETWEEN_LAYERS = 52;
const BETWEEN_NODES = 18;
const LEAST_SCALE = 0.8;
const LEAST_LEGIBLE = 0.5;
const SPARE = 600;
const ARROWS = { needs: null, follows: "item by item", when: "on a condition" };

const placed = cached((nodes) => layout([...nodes.values()]));
const usedKinds = cached((arrows) => ["follows", "when"].filter((kind) => arrows.some((way) => kindOf(way) === kind)));
let pointed = null;

export function graph({ nodes, head }) {
  if (!nodes.size) return h("section.card", empty("No tasks", "This run had nothing to do."));
  const { spots, arrows, depth, breadth } = placed(nodes);
  const room = measure("graph").width - 32;
  const plan = orient(depth, breadth, room);
  const fitted = Math.min(room / plan.width, (0.76 * innerHeight - 64) / plan.height, 1);
  const zooms = fitted < LEAST_SCALE && fitted > 0.03;
  const zoom = (zooms && here().query.zoom) || "";
  const scale = zoom ? fitted : Math.min(Math.max(room / plan.width, LEAST_SCALE), 1);
  const afar = scale < LEAST_LEGIBLE;
  const near = nearScreen(scale);
  const seen = arrows.filter((way) => near(way.map(plan.centre)));
  const lit = seen.filter((way) => [way[0], way.at(-1)].some((spot) => spot.node.name === pointed));
  const wires = (ways) => ({ d: ways.map((way) => curve(way, plan)).join("") });
  const toStart = (scroller) => {
    const [x, y] = plan.down && plan.width < 2.5 * room ? [plan.width / 2, 0] : plan.centre(spots[0]);
    scroller.scrollTo(scale * x + 16 - scroller.clientWidth / 2, scale * y + 32 - scroller.clientHeight / 2);
  };
  const plane = h(
    "div.plane",
    { class: afar && "afar", style: { scale, "--width": `${WIDTH}px`, "--height": `${HEIGHT}px` } },
    h(
      "svg",
      { "aria-hidden": true },
      Object.keys(ARROWS).map((kind) => h(`path.${kind}`, wires(seen.filter((way) => kindOf(way) === kind)))),
      h("path.lit", wires(lit)),
    ),
    spots.filter((spot) => near([plan.centre(spot)])).map((spot) => box(spot.node, plan.centre(spot), head, afar)),
  );
  const size = { width: `${scale * plan.width}px`, height: `${scale * plan.height}px` };
  return h(
    "section.card",
    zooms &&
      h(
        "div.toolbar",
        choice("Zoom", { "": "Close up", out: "Whole graph" }, zoom, (to) => amend({ zoom: to })),
      ),
    h(
      "div.graph",
      { id: "graph", key: `${room > 0} ${plan.down} ${zoom}`, tabindex: 0, onscroll: redraw, mounted: toStart },
      h("div", { id: "canvas", style: size }, room > 0 && plane),
    ),
    h("footer", legend(), arrowsLegend(arrows)),
  );
}

function kindOf(way) {
  const { follows, when } = way.at(-1).node;
  return follows === way[0].node.name ? "follows" : when === undefined ? "needs" : "when";
}

function arrowsLegend(arrows) {
  const kinds = usedKinds(arrows);
  const line = (kind) => h("svg", { "aria-hidden": true }, h(`path.${kind}`, { d: "M2 5H26" }));
  const entries = kinds.map((kind) => h("span", line(kind), ARROWS[kind]));
  return kinds.length > 0 && h("p.arrows", entries);
}

function described({ needs, follows, when }) {
  const others = needs.filter((name) => name !== follows).join(", ");
  const parts = [follows && `follows ${follows}`, others && `needs ${others}`, when && `when ${when}`];
  return parts.filter(Boolean).join("; ") || null;
}

/** A test of whether the box around some points of the plane comes near the screen. */
function nearScreen(scale) {
  const { left, top } = measure("canvas");
  const overlaps = (places, size) => places.some((at) => at > -SPARE) && places.some((at) => at < size + SPARE);
  return (points) =>
    overlaps(
      points.map(([x]) => left + scale * x),
      innerWidth,
    ) &&
    overlaps(
      points.map(([, y]) => top + scale * y),
      innerHeight,
    );
}

/** Left to right where that fits or is the narrower; otherwise top to bottom. */
function orient(depth, breadth, room) {
  const plans = [false, true].map((down) => {
    const [along, across] = down ? [HEIGHT, WIDTH] : [WIDTH, HEIGHT];
    const point = (far, wide) => (down ? [wide, far] : [far, wide]);
    const [width, height] = point(
      depth * (along + BETWEEN_LAYERS) - BETWEEN_LAYERS,
      breadth * (across + BETWEEN_NODES),
    );
    const far = (spot) => spot.layer * (along + BETWEEN_LAYERS);
    const wide = (spot) => spot.at * (across + BETWEEN_NODES);
    return { down, width, height, along, point, far, wide, centre: (spot) => point(far(spot) + along / 2, wide(spot)) };
  });
  return plans[0].width * LEAST_SCALE <= room || plans[0].width < plans[1].width ? plans[0] : plans[1];
}

function curve([from, ...rest], { along, point, far, wide }) {
  let [start, side] = [far(from) + along, wide(from)];
  let d = `M${point(start, side)}`;
  for (const spot of rest) {
    const end = far(spot) - (spot.node ? 8 : 0);
    const middle = (start + end) / 2;
    d += `C${point(middle, side)} ${point(middle, wide(spot))} ${point(end, wide(spot))}`;
    [start, side] = [spot.node ? end + 6 : end + along, wide(spot)];
    d += `L${point(start, side)}`;
  }
  return `${d}M${point(start - 4, side - 4)}L${point(start, side)} ${point(start - 4, side + 4)}`;
}

function box(node, [x, y], { run, status }, afar) {
  const ended = status === "succeeded" || status === "failed";
  const point = (name) => () => {
    pointed = name;
    redraw();
  };
  const [enter, leave] = [point(node.name), point(null)];
  const props = {
    key: node.name,
    title: afar ? node.name : node.when && `when ${node.when}`,
    style: { left: `${x}px`, top: `${y}px` },
    "aria-description": described(node),
    onpointerenter: enter,
    onfocus: enter,
    onpointerleave: leave,
    onblur: leave,
  };
  const own = node.kind !== "group" && node.rows.get(node.name);
  if (own) {
    const link = { ...props, class: `is-${own.state}`, href: amended({ task: own.name }) };
    return h("a.node", link, afar ? icon(own.state) : single(own));
  }
  const link = { ...props, href: href(["runs", run, "timeline"], { node: node.name }) };
  return h("a.node.many", link, afar ? icon("stack") : many(node, ended));
}

function single(row) {
  return [
    h("span.title", stateIcon(row.state), h("b", { title: row.name }, row.name), h("small", costOf(row))),
    row.steps.length ? path(row.steps, 20) : h("small", row.state),
    unverified(row) && h("small.tag", "unverified"),
  ];
}

function many({ name, kind, rows }, ended) {
  const none = ended ? "no items" : "no items yet";
  if (!rows.size) return [h("span.title", icon("stack"), h("b", name)), h("small", none)];
  const counts = {};
  let climbed = 0;
  for (const row of rows.values()) {
    counts[row.state] = (counts[row.state] ?? 0) + 1;
    climbed += escalated(row);
  }
  const title = kind === "batch" ? name : `${name} and ${count(rows.size - 1)} more`;
  const climbs =
    climbed > 0 && h("small.climbs", { title: `${count(climbed)} escalated` }, icon("up", "escalated"), count(climbed));
  return [
    h("span.title", icon("stack"), h("b", { title }, title), kind === "batch" && h("small", some(rows.size, "item"))),
    progress(counts),
    h("span.title", h("small.tally", { title: tally(counts) }, tally(counts)), climbs),
  ];
}
