// The page's controller: sends a file or microphone audio to the server, and shows the result in the viewer.

import { createElement, formatPercent } from "../viewer/dom.js";
import { createSwatch } from "../viewer/panels.js";
import { Viewer } from "../viewer/viewer.js";
import { analyzeFile, fetchModelCard, openStream } from "./api.js";
import { MicrophoneRecorder } from "./microphone.js";

const BASELINE_DURATION_S = 10;

// Elements by camel-cased id: #file-input is ui.fileInput.
const ui = Object.fromEntries(
  [...document.querySelectorAll("[id]")].map((element) => [
    element.id.replace(/-(.)/g, (_, letter) => letter.toUpperCase()),
    element,
  ]),
);
const viewer = new Viewer(ui.viewer);
let modelCard, audioFile, turnFile, baselineRecorder;
let taskController; // The AbortController of the running task, if any.

/** Runs `task(signal)` unless another task is running, and displays its error. `stopButton` stays enabled. */
async function runExclusiveTask(task, stopButton) {
  if (taskController) return;
  taskController = new AbortController();
  const focusedElement = document.activeElement;
  const controls = [...ui.inputPanel.querySelectorAll("button, input")].filter(
    (control) => ![stopButton, ui.optionsButton, ui.cancelButton].includes(control),
  );
  for (const control of controls) control.disabled = true;
  ui.error.textContent = ui.status.textContent = "";
  try {
    return await task(taskController.signal);
  } catch (error) {
    ui.status.textContent = "";
    if (error.name !== "AbortError") ui.error.textContent = error.message;
  } finally {
    taskController = null;
    for (const control of controls) control.disabled = false;
    if (document.activeElement === document.body) focusedElement.focus();
  }
}

const getSelectedLabels = () => [...ui.labels.querySelectorAll(":checked")].map(({ value }) => value).join(",");

function analyzeAudioFile() {
  if (!audioFile) return;
  return runExclusiveTask(async (signal) => {
    const progressBar = ui.uploadProgress.querySelector("progress");
    const onProgress = (fraction) => {
      ui.status.textContent =
        fraction < 1 ? `Uploading ${audioFile.name}: ${formatPercent(fraction)}` : `Analyzing ${audioFile.name}…`;
      if (fraction < 1) progressBar.value = fraction;
      else progressBar.removeAttribute("value");
    };
    const fields = {
      file: audioFile,
      segments: turnFile,
      split_channels: ui.splitChannels.checked,
      labels: getSelectedLabels(),
      baseline: baselineRecorder?.encodeWav("baseline.wav"),
    };
    ui.uploadProgress.hidden = false;
    let notice = "";
    const requestOptions = { signal, onProgress, onNotice: (text) => (notice = `. The file ${text}.`) };
    const recording = await analyzeFile(fields, requestOptions).finally(() => (ui.uploadProgress.hidden = true));
    viewer.showRecording(recording);
    const spanCount = recording.tracks.flatMap((track) => track.spans).length;
    const suffix = baselineRecorder ? ", relative to your baseline" : "";
    ui.status.textContent = `${spanCount.toLocaleString("en")} span${spanCount === 1 ? "" : "s"}${suffix}${notice}`;
  });
}

function setAudioFile(file) {
  if (!file || taskController) return;
  if (audioFile) setTurnFile(null); // The turns belong to the previous recording.
  audioFile = file;
  return analyzeAudioFile();
}

function setTurnFile(file) {
  turnFile = file;
  ui.turnsButton.textContent = file ? `Remove ${file.name}` : "Add turns";
}

/** Runs `task(recorder, signal)` with `button` as the stop button. Resolves to the recorder, or undefined on error. */
function runMicrophoneTask(button, task) {
  return runExclusiveTask(async (signal) => {
    const recorder = await MicrophoneRecorder.open();
    const buttonText = button.textContent;
    button.textContent = "Stop";
    button.classList.add("recording");
    try {
      await task(recorder, signal);
      return recorder;
    } finally {
      recorder.close();
      button.textContent = buttonText;
      button.classList.remove("recording");
    }
  }, button);
}

async function streamMicrophone() {
  let streamError;
  const stoppedRecorder = await runMicrophoneTask(ui.speakButton, async (recorder, signal) => {
    const track = { name: "", channel: null, spans: [] };
    const recording = {
      isLive: true,
      file: "Microphone",
      duration: 0,
      colors: modelCard.colours,
      peaks: [recorder.peaks],
      peaksPerSecond: recorder.peaksPerSecond,
      tracks: [track],
      downloads: [],
    };
    const options = {
      sample_rate: recorder.sampleRate,
      provisional: true,
      labels: getSelectedLabels(),
      baseline_s: baselineRecorder?.durationS ?? 0,
    };
    const { socket, closed } = await openStream(options, (span) => {
      track.spans = [...track.spans.filter(({ provisional }) => !provisional), span];
      viewer.showRecording(recording);
    });
    const settled = closed.catch((error) => {
      streamError = error;
      taskController.abort();
    });
    viewer.showRecording(recording);
    for (const block of baselineRecorder?.blocks ?? []) socket.send(block);
    await recorder.recordAudio(signal, (block) => {
      socket.send(block);
      recording.duration = recorder.durationS;
      viewer.refreshChart();
    });
    if (!streamError) socket.send("finish");
    await settled;
  });
  // Uploading the same audio as a file gives the same spans, and adds playback and downloads.
  if (stoppedRecorder?.sampleCount) await setAudioFile(stoppedRecorder.encodeWav("microphone.wav"));
  if (streamError) ui.error.textContent = streamError.message;
}

async function recordBaseline(recorder, signal) {
  await recorder.recordAudio(signal, () => {
    const prompt = `Speak in a neutral tone: ${Math.ceil(BASELINE_DURATION_S - recorder.durationS)} s remaining`;
    if (ui.status.textContent !== prompt) ui.status.textContent = prompt;
    if (recorder.durationS >= BASELINE_DURATION_S) taskController.abort();
  });
  const wavFile = recorder.encodeWav("baseline.wav");
  await analyzeFile({ file: wavFile, baseline: wavFile }); // Fails early if the baseline has too little speech.
}

async function toggleBaseline() {
  const hadBaseline = Boolean(baselineRecorder);
  baselineRecorder = hadBaseline ? null : await runMicrophoneTask(ui.baselineButton, recordBaseline);
  if (!hadBaseline && !baselineRecorder) return;
  ui.baselineButton.textContent = baselineRecorder ? "Remove the baseline" : "Record a baseline";
  ui.status.textContent = baselineRecorder ? "Your baseline is ready." : "";
  analyzeAudioFile();
}

function submitToken(token) {
  return runExclusiveTask(async () => {
    modelCard = /^[!-~]*$/.test(token) ? await fetchModelCard(token) : null;
    [ui.loginForm.hidden, ui.inputPanel.hidden] = [Boolean(modelCard), !modelCard];
    if (!modelCard) {
      ui.token.select();
      if (token) throw new Error("The token is invalid.");
      return;
    }
    const colors = modelCard.colours;
    ui.modelName.textContent = `Model: ${modelCard.name}`;
    ui.baselineButton.closest("fieldset").hidden = !modelCard.takes_baseline;
    for (const label of modelCard.labels) {
      const checkbox = createElement("input", { type: "checkbox", checked: "", value: label, "--color": colors[label] });
      ui.labels.append(createElement("label", {}, checkbox, label));
      ui.classLegend.append(createElement("span", {}, createSwatch({ emotion: label }, colors), label));
    }
  });
}

/** Returns the selected file and resets `input`, so that selecting the same file again fires `change`. */
function popSelectedFile(input) {
  const [file] = input.files;
  input.value = "";
  return file;
}

ui.loginForm.onsubmit = (event) => {
  event.preventDefault();
  submitToken(ui.token.value.trim());
};
ui.fileButton.onclick = () => ui.fileInput.click();
ui.fileInput.onchange = () => setAudioFile(popSelectedFile(ui.fileInput));
ui.speakButton.onclick = () => (taskController ? taskController.abort() : streamMicrophone());
ui.baselineButton.onclick = () => (taskController ? taskController.abort() : toggleBaseline());
ui.cancelButton.onclick = () => taskController.abort();
ui.optionsButton.onclick = () => {
  ui.options.hidden = !ui.options.hidden;
  ui.optionsButton.setAttribute("aria-expanded", !ui.options.hidden);
};
ui.splitChannels.onchange = analyzeAudioFile;
ui.labels.onchange = ({ target }) => (getSelectedLabels() ? analyzeAudioFile() : (target.checked = true));
ui.turnsInput.onchange = () => {
  setTurnFile(popSelectedFile(ui.turnsInput));
  analyzeAudioFile();
};
ui.turnsButton.onclick = () => (turnFile ? ui.turnsInput.onchange() : ui.turnsInput.click());

for (const eventType of ["dragover", "dragleave", "drop"]) {
  addEventListener(eventType, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", eventType === "dragover");
    if (eventType === "drop" && modelCard) setAudioFile(event.dataTransfer.files[0]);
  });
}

submitToken("");
