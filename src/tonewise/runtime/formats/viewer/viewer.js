// The timeline viewer and audio player for one recording, shared by the server's page and the standalone HTML file.

import { Chart } from "./chart.js";
import { clampValue, createElement, decodeBase64, downloadFile, formatTimestamp } from "./dom.js";
import { createDistribution, createListItem, createSpanDetails } from "./panels.js";

const HELP_TEXT = "Click a span to hear it. Drag to move, pinch or Ctrl+scroll to zoom. Hatched means uncertain.";

/** Parses the JSON that html.py embeds, decoding its base64 fields. */
export function parseRecording(json) {
  const { mp3Chunks, peaks, ...metadata } = JSON.parse(json);
  const audio = mp3Chunks.length ? new Blob(mp3Chunks.map(decodeBase64), { type: "audio/mpeg" }) : null;
  return { ...metadata, audio, peaks: peaks.map(decodeBase64) };
}

export class Viewer {
  #chart = new Chart((span, timeS) => (span ? this.#playSpan(span) : this.#seekAudio(timeS)));
  #entries = []; // { span, track, listItem }, sorted by start time.
  #playbackEndS = Infinity;
  #animationFrameId = 0;

  constructor(root) {
    const createButton = (label, text, onclick) =>
      createElement("button", { "aria-label": label, title: label, onclick }, text);
    const createPanel = (title, content) =>
      createElement("section", { class: "panel" }, createElement("h3", {}, title), content);
    const onkeydown = (event) => this.#handleKeyDown(event);
    this.root = root;
    this.audio = createElement("audio", {
      onplay: () => this.#syncPlayback(),
      onpause: () => this.#syncPlayback(),
      ontimeupdate: () => this.#syncPlayback(),
    });
    this.playButton = createElement("button", { class: "play primary", onclick: () => this.#togglePlayback() });
    this.title = createElement("h2");
    this.timeLabel = createElement("p", { class: "caption numeric" });
    this.errorLabel = createElement("p", { class: "error" });
    this.downloadButtons = createElement("div", { class: "downloads" });
    this.spanList = createElement("ol", { role: "listbox", tabindex: 0, "aria-label": "Spans", onkeydown });
    this.spanDetails = createElement("div", { class: "details", "aria-live": "polite" });
    this.distributions = createElement("div", { class: "distributions" });
    this.#chart.canvas.addEventListener("keydown", onkeydown);
    const zoomButtons = createElement(
      "div",
      { class: "zoom" },
      createButton("Zoom out", "−", () => this.#zoomChart(0.5)),
      createButton("Show all", "Fit", () => this.#zoomChart(0)),
      createButton("Zoom in", "+", () => this.#zoomChart(2)),
    );
    const heading = createElement("div", { class: "title" }, this.title, this.timeLabel);
    root.classList.add("viewer");
    root.append(
      createElement(
        "section",
        { class: "panel chart" },
        createElement("header", {}, this.playButton, heading, zoomButtons),
        this.errorLabel,
        this.#chart.canvas,
        this.#chart.overviewCanvas,
        createElement("footer", {}, createElement("p", { class: "caption" }, HELP_TEXT), this.downloadButtons),
        this.audio,
      ),
      createPanel("Spans", this.spanList),
      createPanel("This span", this.spanDetails),
      createPanel("Shares", this.distributions),
    );
  }

  showRecording(recording) {
    this.recording = recording;
    const { audio, colors, isLive, tracks } = recording;
    this.root.hidden = false;
    this.root.classList.toggle("live", Boolean(isLive));
    this.title.textContent = recording.file;
    this.errorLabel.textContent = recording.error ?? "";
    this.downloadButtons.replaceChildren(
      createElement("span", { class: "caption" }, "Download"),
      ...recording.downloads.map(({ format, suffix, text }) =>
        createElement(
          "button",
          { "aria-label": `Download ${format}`, onclick: () => downloadFile(recording.name + suffix, text) },
          format,
        ),
      ),
    );

    URL.revokeObjectURL(this.audio.src);
    if (audio) this.audio.src = URL.createObjectURL(audio);
    else this.audio.removeAttribute("src");
    this.audio.load();
    this.playButton.disabled = !audio;

    this.#entries = tracks
      .flatMap((track) => track.spans.map((span) => ({ span, track })))
      .sort((a, b) => a.span.start - b.span.start);
    this.spanList.replaceChildren();
    for (const [index, entry] of this.#entries.entries()) {
      const attributes = { id: `span-${index}`, onclick: () => this.#playSpan(entry.span) };
      entry.listItem = createListItem(entry, colors, attributes);
      if (!entry.span.provisional) this.spanList.append(entry.listItem);
    }
    this.distributions.replaceChildren(
      ...tracks.map((track) => createDistribution(track, colors, (emotion) => this.#toggleFilter(emotion))),
    );
    const placeholder = isLive ? "Waiting for speech." : "No speech was detected.";
    this.spanDetails.replaceChildren(createElement("p", { class: "caption" }, placeholder));
    this.#chart.selectedSpan = this.#chart.emotionFilter = null;
    this.refreshChart();
    this.#selectEntry(this.#entries.at(isLive ? -1 : 0));
  }

  /** Call after appending audio to a live recording. */
  refreshChart() {
    this.#chart.showRecording(this.recording);
    this.#syncPlayback();
  }

  #selectEntry(entry) {
    if (!entry) return;
    const { span, listItem } = entry;
    this.spanList.querySelector("[aria-selected=true]")?.setAttribute("aria-selected", false);
    listItem.setAttribute("aria-selected", true);
    this.spanList.setAttribute("aria-activedescendant", listItem.id);
    // scrollIntoView would also scroll the page.
    const minScrollTop = listItem.offsetTop + listItem.offsetHeight - this.spanList.clientHeight;
    this.spanList.scrollTop = listItem.isConnected
      ? clampValue(this.spanList.scrollTop, minScrollTop, listItem.offsetTop)
      : this.spanList.scrollHeight;
    this.spanDetails.replaceChildren(...createSpanDetails(entry, this.recording.colors));
    if (this.recording.isLive) return;
    this.#chart.selectedSpan = span;
    this.#chart.scrollToSpan(span);
    this.#chart.requestRedraw();
  }

  #playSpan(span) {
    this.#selectEntry(this.#entries.find((entry) => entry.span === span));
    this.#seekAudio(span.start);
    this.#startPlayback(span.end);
  }

  #seekAudio(timeS) {
    this.#playbackEndS = Infinity;
    this.audio.currentTime = timeS;
    this.#syncPlayback();
  }

  #startPlayback(endS) {
    this.#playbackEndS = endS;
    if (this.recording.audio) this.audio.play().catch(() => {}); // play() rejects if pause() interrupts it.
  }

  #togglePlayback() {
    if (this.audio.paused) this.#startPlayback(Infinity);
    else this.audio.pause();
  }

  /** Updates the playhead, the time label and the selection from the playback position. */
  #syncPlayback() {
    cancelAnimationFrame(this.#animationFrameId);
    if (!this.recording) return;
    const [chart, currentS, { duration, isLive }] = [this.#chart, this.audio.currentTime, this.recording];
    if (currentS >= this.#playbackEndS) this.audio.pause();
    const isPlaying = !this.audio.paused;
    this.playButton.setAttribute("aria-label", isPlaying ? "Pause" : "Play");
    this.timeLabel.textContent = `${isLive ? "" : `${formatTimestamp(currentS)} / `}${formatTimestamp(duration)}`;
    const previousS = chart.playheadS;
    chart.playheadS = currentS;
    chart.requestRedraw();
    if (!isPlaying) return;
    if (previousS <= chart.viewEndS && currentS > chart.viewEndS) chart.setViewport(currentS);
    if (this.#playbackEndS === Infinity)
      this.#selectEntry(
        this.#entries.find(({ span }) => previousS < span.start && span.start <= currentS && currentS < span.end),
      );
    this.#animationFrameId = requestAnimationFrame(() => this.#syncPlayback());
  }

  /** Zooms around the selected span if it is visible, otherwise around the viewport's center. */
  #zoomChart(factor) {
    const { selectedSpan, viewStartS, viewEndS } = this.#chart;
    const centerS = selectedSpan && (selectedSpan.start + selectedSpan.end) / 2;
    this.#chart.zoomViewport(factor, selectedSpan && centerS > viewStartS && centerS < viewEndS ? centerS : undefined);
  }

  /** Filters the spans by `emotion`, or clears the filter if it is already set to `emotion`. */
  #toggleFilter(emotion) {
    const filter = (this.#chart.emotionFilter = this.#chart.emotionFilter === emotion ? null : emotion);
    for (const button of this.distributions.querySelectorAll("button"))
      button.setAttribute("aria-pressed", button.value === filter);
    for (const { span, listItem } of this.#entries) listItem.hidden = filter !== null && span.emotion !== filter;
    if (filter) this.#selectEntry(this.#entries.find(({ listItem }) => !listItem.hidden));
    this.#chart.requestRedraw();
  }

  #handleKeyDown(event) {
    const visibleEntries = this.#entries.filter(({ listItem }) => !listItem.hidden);
    const selectedIndex = visibleEntries.findIndex(({ span }) => span === this.#chart.selectedSpan);
    const moveSelection = (offset) =>
      this.#selectEntry(visibleEntries[clampValue(selectedIndex + offset, 0, visibleEntries.length - 1)]);
    const runAction = {
      ArrowLeft: () => moveSelection(-1),
      ArrowUp: () => moveSelection(-1),
      ArrowRight: () => moveSelection(1),
      ArrowDown: () => moveSelection(1),
      PageUp: () => moveSelection(-10),
      PageDown: () => moveSelection(10),
      Home: () => moveSelection(-Infinity),
      End: () => moveSelection(Infinity),
      Enter: () => visibleEntries[selectedIndex] && this.#playSpan(visibleEntries[selectedIndex].span),
      " ": () => this.#togglePlayback(),
      "+": () => this.#zoomChart(2),
      "=": () => this.#zoomChart(2),
      "-": () => this.#zoomChart(0.5),
      0: () => this.#zoomChart(0),
    }[event.key];
    if (!runAction || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    runAction();
  }
}
