// Canvas rendering of the waveform, its spans and the overview strip. Only the viewport is drawn.

import { clampValue, createElement, formatEmotion, formatPercent, formatTimestamp } from "./dom.js";

const RULER_HEIGHT_PX = 26;
const TRACK_TITLE_HEIGHT_PX = 22;
const LABEL_HEIGHT_PX = 22;
const TRACK_GAP_PX = 10;
const OVERVIEW_HEIGHT_PX = 22;
const BAR_WIDTH_PX = 3;
const DRAG_THRESHOLD_PX = 5;
const MIN_VIEW_DURATION_S = 1;
const LIVE_VIEW_DURATION_S = 15;
const TICK_INTERVALS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400];
const THEME_COLOR_NAMES = ["foreground", "muted", "border", "inactive", "surface"];

export class Chart {
  selectedSpan = null;
  emotionFilter = null; // If set, spans of other emotions are drawn in the inactive color.
  playheadS = 0;
  #pointerXById = new Map();
  #dragDistancePx = 0;
  #animationFrameId = 0;

  /** `onClick(span, timeS)` receives the span under the pointer, or undefined, and the time at the pointer. */
  constructor(onClick) {
    this.canvas = createElement("canvas", {
      class: "timeline",
      tabindex: 0,
      role: "application",
      "aria-label": "Timeline. Arrow keys select a span, Enter plays it, plus and minus zoom.",
      onpointerdown: (event) => this.#handlePointerDown(event),
      onpointermove: (event) => this.#handlePointerMove(event),
      onpointerup: (event) => this.#pointerXById.delete(event.pointerId),
      onpointercancel: (event) => this.#pointerXById.delete(event.pointerId),
      onclick: (event) =>
        this.#dragDistancePx < DRAG_THRESHOLD_PX && onClick(this.#findSpan(event), this.#getTime(event.offsetX)),
      onwheel: (event) => this.#handleWheel(event),
    });
    const centerViewport = (event) => {
      if (!event.buttons) return;
      this.overviewCanvas.setPointerCapture(event.pointerId);
      this.setViewport((event.offsetX / this.width) * this.totalDurationS - this.viewDurationS / 2);
    };
    this.overviewCanvas = createElement("canvas", {
      class: "overview",
      "aria-hidden": true,
      onpointerdown: centerViewport,
      onpointermove: centerViewport,
    });
    new ResizeObserver(() => this.requestRedraw()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.requestRedraw());
  }

  /** Shows the full recording, or the last LIVE_VIEW_DURATION_S of a live one. */
  showRecording(recording) {
    this.recording = recording;
    this.totalDurationS = Math.max(recording.duration, recording.isLive ? LIVE_VIEW_DURATION_S : 0.1);
    this.maxPeak = recording.peaks.reduce(
      (maxPeak, channelPeaks) => channelPeaks.reduce((a, b) => Math.max(a, b), maxPeak),
      48,
    );
    let bottom = RULER_HEIGHT_PX;
    const waveformHeight = [132, 84, 64][recording.tracks.length - 1] ?? 44;
    this.rows = recording.tracks.map((track) => {
      const top = bottom + (track.name ? TRACK_TITLE_HEIGHT_PX : 4);
      const height = LABEL_HEIGHT_PX + waveformHeight;
      bottom = top + height + TRACK_GAP_PX;
      return { track, top, height };
    });
    this.canvas.style.height = `${bottom}px`;
    this.setViewport(Infinity, recording.isLive ? LIVE_VIEW_DURATION_S : this.totalDurationS);
  }

  setViewport(startS, durationS = this.viewDurationS) {
    this.viewDurationS = this.#clampDuration(durationS);
    this.viewStartS = clampValue(startS, 0, this.totalDurationS - this.viewDurationS);
    this.requestRedraw();
  }

  /** The time `anchorS` keeps its x coordinate. */
  zoomViewport(factor, anchorS = this.viewStartS + this.viewDurationS / 2) {
    const durationS = this.#clampDuration(this.viewDurationS / factor);
    this.setViewport(anchorS - ((anchorS - this.viewStartS) * durationS) / this.viewDurationS, durationS);
  }

  scrollToSpan({ start, end }) {
    if (start < this.viewStartS || end > this.viewEndS) this.setViewport((start + end - this.viewDurationS) / 2);
  }

  requestRedraw() {
    cancelAnimationFrame(this.#animationFrameId);
    this.#animationFrameId = requestAnimationFrame(() => this.recording && this.width && this.#drawChart());
  }

  get width() {
    return this.canvas.clientWidth;
  }

  get viewEndS() {
    return this.viewStartS + this.viewDurationS;
  }

  #clampDuration(durationS) {
    return Math.min(this.totalDurationS, Math.max(durationS, MIN_VIEW_DURATION_S));
  }

  #getTime(x) {
    return this.viewStartS + (x / this.width) * this.viewDurationS;
  }

  #findSpan({ offsetX: x, offsetY: y }) {
    const row = this.rows.find(({ top, height }) => y >= top && y <= top + height);
    const timeS = this.#getTime(x);
    const findWithTolerance = (toleranceS) =>
      row?.track.spans.findLast((span) => span.start - toleranceS <= timeS && timeS <= span.end + toleranceS);
    return findWithTolerance(0) ?? findWithTolerance((2 * this.viewDurationS) / this.width);
  }

  #handlePointerDown(event) {
    this.canvas.setPointerCapture(event.pointerId);
    if (!this.#pointerXById.size) this.#dragDistancePx = 0;
    this.#pointerXById.set(event.pointerId, event.offsetX);
  }

  /** One pointer pans, and two pointers pinch-zoom. */
  #handlePointerMove(event) {
    const previousX = this.#pointerXById.get(event.pointerId);
    if (previousX === undefined) {
      const span = this.#findSpan(event);
      this.canvas.classList.toggle("clickable", Boolean(span));
      this.canvas.title = span?.emotion ? `${formatEmotion(span)} ${formatPercent(span.confidence)}` : "";
      return;
    }
    this.#pointerXById.set(event.pointerId, event.offsetX);
    this.#dragDistancePx += Math.abs(event.offsetX - previousX);
    const otherX = [...this.#pointerXById].find(([pointerId]) => pointerId !== event.pointerId)?.[1];
    const getPinchDistance = (x) => Math.max(20, Math.abs(x - otherX));
    if (otherX === undefined) this.setViewport(this.#getTime(previousX - event.offsetX));
    else this.zoomViewport(getPinchDistance(event.offsetX) / getPinchDistance(previousX), this.#getTime(otherX));
  }

  /** Vertical scrolling without a modifier key keeps its default action. */
  #handleWheel(event) {
    const horizontalDelta = event.shiftKey
      ? event.deltaX || event.deltaY
      : Math.abs(event.deltaX) > Math.abs(event.deltaY) && event.deltaX;
    if (event.ctrlKey || event.metaKey)
      this.zoomViewport(Math.exp(-clampValue(event.deltaY, -40, 40) / 80), this.#getTime(event.offsetX));
    else if (horizontalDelta) this.setViewport(this.#getTime(horizontalDelta));
    else return;
    event.preventDefault();
  }

  #drawChart() {
    const style = getComputedStyle(this.canvas);
    const width = this.width;
    const view = {
      ...Object.fromEntries(THEME_COLOR_NAMES.map((name) => [name, style.getPropertyValue(`--${name}`)])),
      width,
      fontFamily: style.fontFamily,
      getX: (timeS) => ((timeS - this.viewStartS) / this.viewDurationS) * width,
    };
    const context = resetCanvas(this.canvas, width, this.canvas.clientHeight);
    this.#drawRuler(context, view);
    for (const row of this.rows) this.#drawTrack(context, view, row);
    if (this.playheadS) {
      context.fillStyle = view.foreground;
      context.fillRect(view.getX(this.playheadS) - 0.75, RULER_HEIGHT_PX - 6, 1.5, this.canvas.clientHeight);
    }
    this.#drawOverview(resetCanvas(this.overviewCanvas, width, OVERVIEW_HEIGHT_PX), view);
  }

  #drawRuler(context, { getX, width, muted, border, fontFamily }) {
    const intervalS =
      TICK_INTERVALS_S.find((intervalS) => (intervalS / this.viewDurationS) * width >= 70) ?? this.viewDurationS;
    context.font = `11px ${fontFamily}`;
    for (let tickIndex = Math.floor(this.viewStartS / intervalS); getX(tickIndex * intervalS) < width; tickIndex++) {
      const left = Math.round(getX(tickIndex * intervalS));
      const text = formatTimestamp(tickIndex * intervalS, intervalS < 1 ? 1 : 0);
      context.fillStyle = border;
      context.fillRect(left, 4, 1, RULER_HEIGHT_PX - 10);
      context.fillStyle = muted;
      if (left + 5 + context.measureText(text).width < width) context.fillText(text, left + 5, 12);
    }
  }

  #drawTrack(context, view, row) {
    const { getX, width, fontFamily } = view;
    const { track, top, height } = row;
    const getClippedBounds = (span) => [Math.max(-8, getX(span.start)), Math.min(width + 8, getX(span.end))];
    const visibleSpans = track.spans.filter((span) => getX(span.end) >= 0 && getX(span.start) <= width);
    if (track.name) {
      context.font = `600 12px ${fontFamily}`;
      context.fillStyle = view.muted;
      context.fillText(track.name, 0, top - TRACK_TITLE_HEIGHT_PX / 2);
    }
    const spansByBar = [];
    for (const span of visibleSpans) {
      const [left, right] = getClippedBounds(span);
      this.#drawSpan(context, view, span, [left, top, Math.max(1, right - left), height]);
      for (let barIndex = Math.round(left / BAR_WIDTH_PX); barIndex < Math.round(right / BAR_WIDTH_PX); barIndex++)
        spansByBar[barIndex] = span;
      spansByBar[Math.floor((left + right) / 2 / BAR_WIDTH_PX)] ??= span; // For spans narrower than one bar.
    }
    this.#drawWaveform(context, view, row, spansByBar);
    if (visibleSpans.includes(this.selectedSpan)) {
      const [left, right] = getClippedBounds(this.selectedSpan);
      context.strokeStyle = view.foreground;
      context.lineWidth = 2;
      context.stroke(createRoundedRectangle(left - 1, top - 1, right - left + 2, height + 2));
    }
  }

  #drawWaveform(context, view, { track, top, height }, spansByBar) {
    const { peaksPerSecond } = this.recording;
    const peaks = this.recording.peaks[track.channel ?? 0] ?? [];
    const centerY = top + (height + LABEL_HEIGHT_PX) / 2;
    const maxHalfHeight = (height - LABEL_HEIGHT_PX) / 2 - 5;
    const peakOffset = this.viewStartS * peaksPerSecond;
    const peaksPerBar = (this.viewDurationS * peaksPerSecond * BAR_WIDTH_PX) / view.width;
    for (let barIndex = 0; barIndex * BAR_WIDTH_PX < view.width; barIndex++) {
      const startIndex = Math.floor(peakOffset + barIndex * peaksPerBar);
      const nextIndex = Math.floor(peakOffset + (barIndex + 1) * peaksPerBar);
      const endIndex = Math.min(peaks.length, Math.max(startIndex + 1, nextIndex));
      if (startIndex >= endIndex) break;
      // The mean, because maxima over many seconds are nearly constant. Squaring undoes the square-root companding.
      let sum = 0;
      for (let index = startIndex; index < endIndex; index++) sum += peaks[index] * peaks[index];
      const halfHeight = Math.max(0.5, maxHalfHeight * (sum / (endIndex - startIndex) / this.maxPeak ** 2) ** 0.7);
      const span = spansByBar[barIndex];
      context.fillStyle = this.#getSpanColor(span, view);
      context.globalAlpha = span?.uncertain ? 0.55 : 1;
      context.fillRect(barIndex * BAR_WIDTH_PX, centerY - halfHeight, BAR_WIDTH_PX - 1, 2 * halfHeight);
    }
    context.globalAlpha = 1;
  }

  /** A confident span has a solid label bar. An uncertain or provisional span is hatched, with a dashed outline. */
  #drawSpan(context, view, span, rectangle) {
    const [left, top, width, height] = rectangle;
    const color = this.#getSpanColor(span, view);
    const isHatched = span.uncertain || span.provisional;
    context.fillStyle = context.strokeStyle = color;
    if (width < 6) {
      const labelHeight = isHatched ? LABEL_HEIGHT_PX / 2 : LABEL_HEIGHT_PX;
      context.globalAlpha = isHatched ? 0.4 : 1;
      context.fillRect(left, top + LABEL_HEIGHT_PX - labelHeight, width, labelHeight);
      context.globalAlpha = 1;
      return;
    }
    const outline = createRoundedRectangle(...rectangle);
    context.save();
    context.clip(outline);
    context.globalAlpha = isHatched ? 0.05 : 0.12;
    context.fillRect(...rectangle);
    context.globalAlpha = isHatched ? 0.2 : 1;
    context.fillRect(left, top, width, LABEL_HEIGHT_PX);
    if (isHatched) {
      context.beginPath();
      for (let x = left - height; x < left + width; x += 8) {
        context.moveTo(x, top + height);
        context.lineTo(x + height - LABEL_HEIGHT_PX, top + LABEL_HEIGHT_PX);
      }
      context.lineWidth = 1;
      context.stroke();
      context.globalAlpha = 1;
      context.lineWidth = 3;
      context.setLineDash([5, 4]);
      context.stroke(outline);
    }
    context.font = `${isHatched ? "italic " : ""}600 12px ${view.fontFamily}`;
    context.fillStyle = isHatched ? view.foreground : color === view.inactive ? view.muted : getContrastColor(color);
    this.#drawSpanLabel(context, span, rectangle);
    context.restore();
  }

  /** Draws the longest variant of the label that fits in the span's visible width. */
  #drawSpanLabel(context, span, [left, top, width]) {
    const label = formatEmotion(span) + (span.provisional ? "…" : "");
    const fullLabel = span.emotion ? `${label}  ${formatPercent(span.confidence)}` : label;
    const abbreviations = this.#findUniquePrefixes(span.emotion).map((prefix) => prefix + (span.uncertain ? "?" : ""));
    const visibleLeft = Math.max(0, left);
    const visibleWidth = left + width - visibleLeft;
    const text = [fullLabel, label, ...abbreviations].find(
      (candidate) => context.measureText(candidate).width + (candidate === fullLabel ? 14 : 4) <= visibleWidth,
    );
    if (!text) return;
    const padding = Math.min(7, (visibleWidth - context.measureText(text).width) / 2);
    context.fillText(text, visibleLeft + padding, top + LABEL_HEIGHT_PX / 2 + 1);
  }

  /** The prefixes of `emotion`, of 3 to 1 characters, that no other class starts with. */
  #findUniquePrefixes(emotion) {
    const otherLabels = Object.keys(this.recording.colors).filter((label) => label !== emotion);
    const prefixes = emotion ? [3, 2, 1].map((length) => emotion.slice(0, length)) : [];
    return prefixes.filter((prefix) => !otherLabels.some((label) => label.startsWith(prefix)));
  }

  #drawOverview(context, view) {
    const pixelsPerSecond = view.width / this.totalDurationS;
    const rowHeight = (OVERVIEW_HEIGHT_PX - 8) / this.rows.length;
    this.rows.forEach(({ track }, rowIndex) => {
      for (const span of track.spans) {
        const width = Math.max(1, (span.end - span.start) * pixelsPerSecond);
        context.fillStyle = this.#getSpanColor(span, view);
        context.globalAlpha = span.uncertain ? 0.4 : 1;
        context.fillRect(span.start * pixelsPerSecond, 4 + rowIndex * rowHeight, width, rowHeight);
      }
    });
    if (this.viewDurationS < this.totalDurationS) {
      const width = Math.max(6, this.viewDurationS * pixelsPerSecond);
      const left = Math.min(this.viewStartS * pixelsPerSecond, view.width - width);
      context.globalAlpha = 0.55;
      context.fillStyle = view.surface;
      context.fillRect(0, 0, left, OVERVIEW_HEIGHT_PX);
      context.fillRect(left + width, 0, view.width, OVERVIEW_HEIGHT_PX);
      context.globalAlpha = 1;
      context.strokeStyle = view.foreground;
      context.lineWidth = 1.5;
      context.stroke(createRoundedRectangle(left + 1, 1, width - 2, OVERVIEW_HEIGHT_PX - 2));
    }
  }

  #getSpanColor(span, { inactive }) {
    const matchesFilter = span?.emotion && (this.emotionFilter ?? span.emotion) === span.emotion;
    return matchesFilter ? this.recording.colors[span.emotion] : inactive;
  }
}

/** Clears and resizes `canvas`, and returns a 2D context whose unit is the CSS pixel. */
function resetCanvas(canvas, width, height) {
  [canvas.width, canvas.height] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.textBaseline = "middle";
  return context;
}

function createRoundedRectangle(...rectangle) {
  const path = new Path2D();
  path.roundRect(...rectangle, 5);
  return path;
}

/** Black or white, depending on the relative luminance of `background` (#rrggbb). */
function getContrastColor(background) {
  const [red, green, blue] = [1, 3, 5].map(
    (offset) => (parseInt(background.slice(offset, offset + 2), 16) / 255) ** 2.2,
  );
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.18 ? "#000" : "#fff";
}
