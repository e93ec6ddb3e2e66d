// DOM and formatting utilities. Strings are inserted only as text nodes, so a file name or label cannot inject markup.

/** Attributes named `on...` become event listeners, and those named `--...` become CSS custom properties. */
export function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}

export function formatTimestamp(timeS, decimals = 1) {
  const roundedS = Number(timeS.toFixed(decimals));
  const [hours, minutes] = [Math.floor(roundedS / 3600), Math.floor(roundedS / 60) % 60];
  const seconds = (roundedS % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${seconds}` : `${minutes}:${seconds}`;
}

export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

/** The question mark indicates uncertainty without relying on color. */
export const formatEmotion = (span) => (span.emotion ? span.emotion + (span.uncertain ? "?" : "") : "no speech");

export const clampValue = (value, minimum, maximum) => Math.max(minimum, Math.min(maximum, value));

export function decodeBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

export function downloadFile(fileName, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  createElement("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
