// Client for the server's API. URLs are relative, so a reverse proxy can mount the server under any path.

import { parseRecording } from "../viewer/viewer.js";

let token = ""; // Kept in memory only, never in a URL, a cookie or web storage.

/** Stores `newToken` and returns the model card, or null if the server rejects the token. */
export async function fetchModelCard(newToken) {
  token = newToken;
  try {
    return JSON.parse(await sendRequest("GET", "v1/model"));
  } catch (error) {
    if (error.status === 401) return null;
    throw error;
  }
}

/** Requests the HTML format, extracts the embedded recording, and adds the HTML itself to its downloads. */
export async function analyzeFile(fields, requestOptions) {
  const formData = new FormData();
  for (const [name, value] of Object.entries({ ...fields, format: "html" })) if (value) formData.append(name, value);
  const html = await sendRequest("POST", "v1/analyze", formData, requestOptions);
  const jsonOffset = html.indexOf(">", html.lastIndexOf("<script")) + 1;
  const recording = parseRecording(html.slice(jsonOffset, html.lastIndexOf("</script>")));
  recording.downloads.push({ format: "html", suffix: ".html", text: html });
  return recording;
}

/** Returns the open socket, and a promise `closed` that rejects with the close reason unless the code is 1000. */
export async function openStream(options, onSpan) {
  const url = new URL(`v1/stream?${new URLSearchParams(options)}`, location.href.replace(/^http/, "ws"));
  const hexToken = [...token].map((character) => character.charCodeAt(0).toString(16)).join("");
  const socket = new WebSocket(url, token ? ["tonewise", `bearer.${hexToken}`] : []);
  socket.onmessage = ({ data }) => onSpan(JSON.parse(data));
  const closed = new Promise((resolve, reject) => {
    socket.onclose = ({ code, reason }) =>
      code === 1000 ? resolve() : reject(new Error(reason || "The server is busy or has stopped."));
  });
  await Promise.race([closed, new Promise((resolve) => (socket.onopen = resolve))]);
  return { socket, closed };
}

// Uses XMLHttpRequest because fetch does not report upload progress.
function sendRequest(method, path, body, { signal, onProgress, onNotice } = {}) {
  return new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    xhr.open(method, path);
    if (token) xhr.setRequestHeader("Authorization", `Bearer ${token}`);
    if (onProgress) xhr.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    xhr.onerror = () => reject(new Error("The server is unreachable. Check that it is running."));
    xhr.onabort = () => reject(signal.reason);
    xhr.onload = () => {
      const notice = xhr.getResponseHeader("Tonewise-Notice");
      if (notice) onNotice?.(notice);
      if (xhr.status === 200) return resolve(xhr.responseText);
      const isJson = xhr.getResponseHeader("Content-Type") === "application/json";
      const message = isJson ? JSON.parse(xhr.responseText).detail : `The server responded with status ${xhr.status}.`;
      reject(Object.assign(new Error(message), { status: xhr.status }));
    };
    signal?.addEventListener("abort", () => xhr.abort());
    xhr.send(body);
  });
}
