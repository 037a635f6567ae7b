// Places a graph in layers. `layer` counts along the arrows, and `at` runs across them, in the units of `size`.

// An arrow that skips layers gets a lane through each, so that it passes between the nodes. Past this many, none does.
const MOST_LANES = 3000;
const LANE = 0.14;

/** Returns the nodes' spots by name, each arrow as the spots that it passes, and the extent. A node is 1 across. */
export function layout(nodes) {
  const spots = new Map(nodes.map((node) => [node.name, { node, layer: 0, size: 1, at: 0, before: [], after: [] }]));
  const pairs = nodes.flatMap((node) => node.needs.map((need) => [spots.get(need), spots.get(node.name)]));
  stratify(spots.values(), pairs);

  const layers = [];
  const enter = (spot) => ((layers[spot.layer] ??= []).push(spot), spot);
  spots.forEach(enter);
  const laned = pairs.reduce((lanes, [from, to]) => lanes + to.layer - from.layer - 1, 0) <= MOST_LANES;
  const arrows = pairs.map(([from, to]) => {
    const lane = (_, step) => enter({ layer: from.layer + 1 + step, size: LANE, at: 0, before: [], after: [] });
    const way = [from, ...Array.from({ length: laned ? to.layer - from.layer - 1 : 0 }, lane), to];
    for (let step = 1; step < way.length; step++) {
      way[step].before.push(way[step - 1]);
      way[step - 1].after.push(way[step]);
    }
    return way;
  });

  const breadth = layers.reduce((most, layer) => Math.max(most, sum(layer, "size")), 0);
  for (const spot of layers[0]) spot.at = breadth / 2;
  for (const layer of layers) align(layer, "before", breadth);
  for (const layer of layers.toReversed()) align(layer, "after", breadth);
  for (const layer of layers.slice(1)) align(layer, "before", breadth);
  return { spots: layers.flat().filter((spot) => spot.node), arrows, depth: layers.length, breadth };
}

function sum(spots, field) {
  return spots.reduce((total, spot) => total + spot[field], 0);
}

/** Put each node one layer past the last of those that it needs. */
function stratify(spots, pairs) {
  const links = new Map([...spots].map((spot) => [spot, { unmet: 0, next: [] }]));
  for (const [from, to] of pairs) {
    links.get(from).next.push(to);
    links.get(to).unmet++;
  }
  const ready = [...links.keys()].filter((spot) => !links.get(spot).unmet);
  for (const spot of ready) {
    for (const next of links.get(spot).next) {
      next.layer = Math.max(next.layer, spot.layer + 1);
      if (!--links.get(next).unmet) ready.push(next);
    }
  }
}

/** Move a layer's spots as near to their neighbours on one side as they can get without overlapping. */
function align(layer, side, breadth) {
  for (const spot of layer) {
    if (spot[side].length) spot.at = sum(spot[side], "at") / spot[side].length;
  }
  layer.sort((one, other) => one.at - other.at);
  // Spots that would overlap form a block, which starts at the mean of where its members would have it start.
  const blocks = [];
  for (const spot of layer) {
    let block = { count: 1, size: spot.size, start: spot.at - spot.size / 2 };
    while (blocks.length && blocks.at(-1).start + blocks.at(-1).size > block.start) {
      const last = blocks.pop();
      const count = last.count + block.count;
      const start = (last.start * last.count + (block.start - last.size) * block.count) / count;
      block = { count, start, size: last.size + block.size };
    }
    blocks.push(block);
  }
  const slack = breadth - sum(layer, "size");
  let [next, taken] = [0, 0];
  for (const { start, count } of blocks) {
    const gap = Math.min(Math.max(start - taken, 0), slack);
    for (const spot of layer.slice(next, (next += count))) {
      spot.at = gap + taken + spot.size / 2;
      taken += spot.size;
    }
  }
}
