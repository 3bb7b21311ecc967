// Numbers as text. A value that the profile lacks is undefined, and its text is empty.

const known = (value) => value !== undefined;
const optional = (format) => (value) => (known(value) ? format(value) : "");

const threeDigits = (value) => value.toFixed(value >= 99.95 || value === 0 ? 0 : value >= 9.995 ? 1 : 2);

/** `value` in the first of `units` that keeps it below 1,000. */
function inUnits(value, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; ++unit) value /= 1000;
  return `${unit === 0 ? Math.round(value) : threeDigits(value)} ${units[unit]}`;
}

const timeText = optional((nanoseconds) => inUnits(nanoseconds, ["ns", "µs", "ms", "s"]));
const bytesText = optional((bytes) => inUnits(bytes, ["B", "kB", "MB", "GB", "TB"]));
const flopsText = optional((flops) => inUnits(flops, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]));
const rateText = optional(threeDigits);
const shareText = optional((share) => `${(100 * share).toFixed(1)}%`);
const spreadText = optional((share) => `±${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`);
const countText = optional(new Intl.NumberFormat("en-US").format);
const counted = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Drops the start of a long name: names differ most at their ends. */
function shortened(name, length) {
  const letters = [...name];
  return letters.length > length ? `…${letters.slice(1 - length).join("")}` : name;
}

const sum = (items, valueOf) => items.reduce((total, item) => total + (valueOf(item) ?? 0), 0);
const largest = (items, valueOf) => items.reduce((most, item) => Math.max(most, valueOf(item) ?? 0), 0);
const smallest = (items, valueOf) => items.reduce((least, item) => Math.min(least, valueOf(item)), Infinity);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
