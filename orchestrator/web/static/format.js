// Numbers and times as people read them.

const MONEY = Object.fromEntries(
  [2, 4, 6].map((digits) => {
    const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven" };
    return [digits, new Intl.NumberFormat("en-US", options)];
  }),
);

/** To the digit as `dollars` in results/words.py, which rounds a number's exact value. */
export function dollars(amount) {
  if (amount == null) return "unknown";
  const size = Math.abs(amount);
  const digits = size >= 1 || size === 0 ? 2 : size >= 0.0001 ? 4 : 6;
  return `$${MONEY[digits].format(amount.toFixed(100))}`;
}

/** A total that may include calls of unknown cost. */
export function total({ cost_usd, known_cost_usd, unpriced_calls }) {
  return unpriced_calls && known_cost_usd ? atLeast(known_cost_usd) : dollars(cost_usd);
}

export function atLeast(amount) {
  return amount ? `≥ ${dollars(amount)}` : "unknown";
}

export function count(number) {
  return number.toLocaleString("en-US");
}

export function some(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function percent(share, digits = 0) {
  return `${(100 * share).toFixed(digits)}%`;
}

export function duration(seconds) {
  if (seconds < 1) return `${+(1000 * seconds).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  if (seconds < 59.5) return `${+seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const [amount, big, small] = seconds < 3599 ? [Math.round(seconds), "m", "s"] : [Math.round(seconds / 60), "h", "m"];
  return `${Math.floor(amount / 60)}${big}${amount % 60 ? ` ${amount % 60}${small}` : ""}`;
}

export function moment(time, timeStyle = "short") {
  return new Date(1000 * time).toLocaleString(undefined, { dateStyle: "medium", timeStyle });
}

/** Our messages start in lower case, to follow `error:`. A path or a key is left as it is. */
export function sentence(text) {
  return text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
}

/** A program's output without the codes that colour it in a terminal. */
export function uncoloured(text) {
  return text?.replace(/\x1b\[[\d;]*m/g, "");
}

export function rung(model, effort) {
  return `${model || "default model"}${effort ? ` · ${effort}` : ""}`;
}

/** Round numbers from `low` to `high`, at most about `wanted` of them. */
export function ticks(low, high, wanted) {
  const least = (high - low) / wanted;
  const unit = 10 ** Math.floor(Math.log10(least));
  const step = unit * ([1, 2, 5].find((one) => one * unit >= least) ?? 10);
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, at) => (first + at) * step);
}
