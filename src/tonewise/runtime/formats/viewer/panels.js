// The panels below the chart: the span list, the selected span's probabilities, and each track's emotion distribution.

import { createElement, formatEmotion, formatPercent, formatTimestamp } from "./dom.js";

export const createSwatch = (span, colors) =>
  createElement("i", {
    class: span.uncertain ? "swatch uncertain" : "swatch",
    "--color": colors[span.emotion] ?? "var(--inactive)",
  });

const createProbabilityBar = (emotion, probability, color) =>
  createElement(
    "div",
    { class: "bar", "--color": color, "--fraction": probability },
    createElement("span", {}, emotion),
    createElement("i"),
    createElement("span", { class: "numeric" }, formatPercent(probability)),
  );

const DIMENSION_RANGES = { arousal: "-1 (calm) to +1 (excited)", valence: "-1 (negative) to +1 (positive)" };
const signedFormat = new Intl.NumberFormat("en", {
  signDisplay: "exceptZero",
  minimumFractionDigits: 2,
  maximumFractionDigits: 2,
});

/** The bar extends from its center, which is 0, to `value`. */
const createDimensionBar = (name, value) =>
  createElement(
    "div",
    {
      class: "bar dimension",
      title: `From ${DIMENSION_RANGES[name]}`,
      "--start": `${50 + 50 * Math.min(value, 0)}%`,
      "--end": `${50 + 50 * Math.max(value, 0)}%`,
    },
    createElement("span", {}, name),
    createElement("i"),
    createElement("span", { class: "numeric" }, signedFormat.format(value)),
  );

export function createListItem({ span, track }, colors, attributes) {
  return createElement(
    "li",
    { role: "option", "aria-selected": false, ...attributes },
    createElement("span", { class: "numeric" }, formatTimestamp(span.start)),
    createSwatch(span, colors),
    createElement("span", { class: span.uncertain ? "emotion uncertain" : "emotion" }, formatEmotion(span)),
    createElement("span", { class: "transcript" }, [track.name, span.text].filter(Boolean).join(": ")),
    createElement("span", { class: "numeric" }, span.emotion && formatPercent(span.confidence)),
  );
}

export function createSpanDetails({ span, track }, colors) {
  const timeRange = `${formatTimestamp(span.start)} – ${formatTimestamp(span.end)}`;
  const badge = span.provisional ? "provisional" : span.emotion && span.uncertain && "uncertain";
  return [
    createElement(
      "p",
      { class: "prediction" },
      createSwatch(span, colors),
      span.emotion ?? "no speech",
      badge && createElement("small", {}, badge),
    ),
    createElement("p", { class: "caption" }, [timeRange, track.name].filter(Boolean).join(" · ")),
    span.text && createElement("blockquote", {}, span.text),
    ...Object.entries(span.probabilities)
      .sort((a, b) => b[1] - a[1])
      .map(([emotion, probability]) => createProbabilityBar(emotion, probability, colors[emotion])),
    ...Object.keys(DIMENSION_RANGES).map((name) => Number.isFinite(span[name]) && createDimensionBar(name, span[name])),
  ].filter(Boolean);
}

/** Each emotion's fraction of the track's speech time. Clicking a legend button calls `onFilter(emotion)`. */
export function createDistribution(track, colors, onFilter) {
  const durationsS = new Map();
  for (const { emotion, start, end, provisional } of track.spans) {
    if (emotion && end > start && !provisional) durationsS.set(emotion, (durationsS.get(emotion) ?? 0) + end - start);
  }
  const speechS = [...durationsS.values()].reduce((sum, durationS) => sum + durationS, 0);
  const fractions = [...durationsS]
    .map(([emotion, durationS]) => [emotion, durationS / speechS])
    .sort((a, b) => b[1] - a[1]);
  const createBarSegment = ([emotion, fraction]) =>
    createElement("i", { "--color": colors[emotion], "--fraction": fraction });
  const createLegendButton = ([emotion, fraction]) =>
    createElement(
      "button",
      { value: emotion, title: `Show only ${emotion}`, "aria-pressed": false, onclick: () => onFilter(emotion) },
      createSwatch({ emotion }, colors),
      emotion,
      createElement("span", { class: "numeric caption" }, formatPercent(fraction)),
    );
  const speechText = speechS ? `${formatTimestamp(speechS, 0)} of speech` : "no speech";
  return createElement(
    "div",
    { class: "track" },
    createElement("p", { class: "caption" }, createElement("b", {}, track.name), speechText),
    createElement("div", { class: "stacked-bar" }, ...fractions.map(createBarSegment)),
    ...fractions.map(createLegendButton),
  );
}
