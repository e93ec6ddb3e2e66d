// Entry point of the standalone HTML file: shows the first recording and lists the others in a selector.

import { createElement } from "./dom.js";
import { Viewer, parseRecording } from "./viewer.js";

const recordingElements = [...document.querySelectorAll("script.recording")];
const viewer = new Viewer(document.querySelector("main"));
const recordingSelect = document.querySelector("select");

function openRecording(index) {
  const recording = parseRecording(recordingElements[index].textContent);
  document.title = `${recording.file} · Tonewise`;
  viewer.showRecording(recording);
}

recordingSelect.append(...recordingElements.map((element) => createElement("option", {}, element.dataset.file)));
recordingSelect.hidden = recordingElements.length < 2;
recordingSelect.addEventListener("change", () => openRecording(recordingSelect.selectedIndex));
if (recordingElements.length) openRecording(0);
