// Figures and times in words.

import { now } from "./api.js";

const whole = new Intl.NumberFormat("en");
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const count = (number) => whole.format(number);
export const figure = (number) => (number == null ? "–" : precise.format(number));
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${figure(share * 100)}%`;
export const epoch = (time) => (typeof time === "string" ? Date.parse(time) / 1000 : time);
export const moment = (time) => clock.format(epoch(time) * 1000);
export const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

export function duration(seconds) {
  if (seconds == null) return "–";
  const units = [[0.9995, 0.001, "ms"], [120, 1, "s"], [7200, 60, "min"], [172_800, 3600, "h"], [Infinity, 86_400, "d"]];
  const [, size, unit] = units.find(([limit]) => seconds < limit);
  const amount = Math.max(seconds, 0) / size;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${unit}`;
}

export function ago(time) {
  const seconds = Math.round(now() - epoch(time));
  return seconds < 2 ? "just now" : `${duration(seconds)} ago`;
}

export const bytes = (size) => (size < 1e6 ? `${figure(size / 1e3)} kB` : `${figure(size / 1e6)} MB`);
export const unfinished = (task) => task.status === "running" || task.status === "waiting";
export const took = (task) => (unfinished(task) ? now() : epoch(task.updated_at)) - epoch(task.created_at);
