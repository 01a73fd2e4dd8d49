// The waterfall's time axis. A day's wait for an answer would squeeze all work into a pixel, so long waits are folded.

import { duration } from "../format.js";

const STEPS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200];
const [LONG_SECONDS, FOLDED_SHARE, TICK_ROOM] = [5, 0.25, 13];

/** The [from, to] spans in which some step was queued or running, in order. An open one ends at Infinity. */
export function busySpans(rows) {
  const all = rows.flatMap((row) => row.runs.map(([queued, , ended]) => [queued, ended ?? Infinity]));
  for (const row of rows) if (row.state === "queued") all.push([row.ready, Infinity]);
  const merged = [];
  for (const [from, to] of all.sort((a, b) => a[0] - b[0])) {
    if (merged.at(-1)?.[1] >= from) merged.at(-1)[1] = Math.max(merged.at(-1)[1], to);
    else merged.push([from, to]);
  }
  return merged;
}

/** `place` turns seconds into percent. Ticks are [percent, label], and folds [from, to] in seconds. */
export function timeScale(busy, end) {
  const worked = busy.reduce((sum, [from, to]) => sum + Math.max(Math.min(to, end) - from, 0), 0);
  const idle = [[0, 0], ...busy].map(([, to], index) => [to, busy[index]?.[0] ?? end]);
  const folds = worked ? idle.filter(([from, to]) => to - from > Math.max(worked, LONG_SECONDS)) : [];
  const folded = (worked * FOLDED_SHARE) / Math.sqrt(folds.length);
  const saved = (seconds, [from, to]) => Math.max(Math.min(seconds, to) - from, 0) * (1 - folded / (to - from));
  const drawn = (seconds) => folds.reduce((rest, fold) => rest - saved(seconds, fold), seconds);
  const whole = drawn(end);
  const place = (seconds) => Math.min(Math.max(drawn(seconds) / whole, 0), 1) * 100;

  const step = STEPS.find((size) => whole / size <= 5) ?? 86_400 * Math.ceil(whole / 432_000);
  const even = Array.from({ length: Math.floor((folds[0]?.[0] ?? end) / step) }, (_, index) => (index + 1) * step);
  const ticks = [[0, "0"]];
  for (const seconds of [...even, ...folds.map(([, to]) => to)]) {
    if (place(seconds) - ticks.at(-1)[0] >= TICK_ROOM && place(seconds) < 93) ticks.push([place(seconds), duration(seconds)]);
  }
  return { place, ticks, folds };
}
