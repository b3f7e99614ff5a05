// Figures over time, as stacked bars or as lines.

import { h, svg } from "../core/dom.js";
import { clock, sum } from "../core/format.js";

const TIME_LABELS = 4;

/**
 * `times` starts each step. A series has a `title`, a `color`, a `summary` for the legend, and one
 * of `values` for each step, null where there is none. `show` writes a value, and `when` a time.
 * A click on a step gives its time to `choose`, and the `chosen` one stands out.
 */
export function chart({ kind, label, times, series, show, when = clock, chosen, choose }) {
  const at = (step) => series.map(({ values }) => values[step] ?? 0);
  const peak = Math.max(...times.map((_, step) => (kind === "bars" ? sum(at(step)) : Math.max(...at(step)))));
  const top = roundUp(peak);

  function column(time, step) {
    const present = series.filter(({ values }) => values[step]);
    const size = ({ color, values }) => ({ "--color": color, "--size": `${(100 * values[step]) / top}%` });
    return h(
      "div",
      { class: `column ${step < times.length / 2 ? "early" : "late"} ${chosen && time !== chosen ? "faded" : ""}`, onclick: choose && (() => choose(time)) },
      present.length > 0 && h("div", { class: "tip" }, h("b", {}, when(time)), present.map((one) => entry(one, show(one.values[step])))),
      present.map((one) => h("i", { style: size(one) })),
    );
  }

  const labelled = Array.from({ length: TIME_LABELS }, (_, n) => Math.round((n * (times.length - 1)) / (TIME_LABELS - 1)));
  return h(
    "figure",
    { class: `chart ${kind}` },
    h("div", { class: "scale", "aria-hidden": "true" }, [top, top / 2, 0].map((value) => h("span", {}, value ? show(value) : "0"))),
    h("div", { class: "plot", role: "img", "aria-label": label }, kind === "lines" && lines(series, times.length, top), times.map(column)),
    h("div", { class: "times", "aria-hidden": "true" }, [...new Set(labelled)].map((step) => h("span", { style: { "--at": `${(100 * (step + 0.5)) / times.length}%` } }, when(times[step])))),
    h("figcaption", {}, series.map((one) => entry(one, one.summary))),
  );
}

function entry({ title, color }, figure) {
  return h("span", { class: "named", style: { "--color": color } }, title, h("b", {}, figure));
}

function lines(series, steps, top) {
  function line({ color, values }) {
    const points = values.flatMap((value, step) => (value ? [`${step + 0.5},${top - value}`] : []));
    // The first point twice, so that a lone one is drawn too.
    return svg("polyline", { points: [points[0], ...points].join(" "), style: { "--color": color } });
  }
  return svg("svg", { viewBox: `0 0 ${steps} ${top}`, preserveAspectRatio: "none" }, series.map(line));
}

/** A round number above `value`, whose half is whole unless it is a small amount of money. */
function roundUp(value) {
  if (value > 0 && value < 1) return roundUp(value * 100) / 100;
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  const tops = [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].map((factor) => Math.round(factor * magnitude));
  return tops.find((top) => top >= value && top % 2 === 0);
}
