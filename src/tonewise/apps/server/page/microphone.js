// Microphone capture.

const PEAKS_PER_BLOCK = 5;
const ERROR_MESSAGES = {
  NotAllowedError: "Microphone permission was denied. Allow it in the address bar, and try again.",
  NotFoundError: "No microphone was found. Connect one, and try again.",
  NotReadableError: "The microphone is in use by another program.",
};

let audioContext; // Shared by all recorders, so that the baseline and later speech have the same sample rate.

/** Accumulates 16-bit PCM blocks, and their waveform peaks in the viewer's encoding. */
export class MicrophoneRecorder {
  blocks = [];
  peaks = [];
  sampleCount = 0;

  /** Requests microphone access. Capture starts with `recordAudio`. */
  static async open() {
    if (!navigator.mediaDevices) throw new Error("Microphone access requires localhost or HTTPS.");
    const recorder = new MicrophoneRecorder();
    try {
      // This processing would alter the loudness and timbre from which emotion is recognized.
      const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
      recorder.mediaStream = await navigator.mediaDevices.getUserMedia({ audio });
    } catch (error) {
      throw new Error(ERROR_MESSAGES[error.name] ?? error.message);
    }
    audioContext ??= new AudioContext();
    await Promise.all([audioContext.audioWorklet.addModule("page/worklet.js"), audioContext.resume()]);
    recorder.sampleRate = audioContext.sampleRate;
    return recorder;
  }

  get durationS() {
    return this.sampleCount / this.sampleRate;
  }

  get peaksPerSecond() {
    return this.sampleRate / Math.round(this.sampleRate / 100);
  }

  /** Resolves when `signal` aborts or the microphone is disconnected. */
  async recordAudio(signal, onBlock) {
    const sourceNode = audioContext.createMediaStreamSource(this.mediaStream);
    const captureNode = new AudioWorkletNode(audioContext, "capture", {
      numberOfOutputs: 0,
      channelCount: 1,
      channelCountMode: "explicit",
    });
    captureNode.port.onmessage = ({ data: block }) => {
      this.blocks.push(block);
      this.sampleCount += block.length;
      const hopLength = block.length / PEAKS_PER_BLOCK;
      for (let offset = 0; offset < block.length; offset += hopLength) {
        const frame = block.subarray(offset, offset + hopLength);
        const peak = frame.reduce((maximum, sample) => Math.max(maximum, Math.abs(sample)), 0);
        this.peaks.push(Math.floor(255 * Math.sqrt(peak / 32768)));
      }
      onBlock(block);
    };
    sourceNode.connect(captureNode);
    if (!signal.aborted)
      await new Promise((resolve) => (signal.onabort = this.mediaStream.getTracks()[0].onended = resolve));
    captureNode.port.onmessage = null;
    sourceNode.disconnect();
    this.close();
  }

  close() {
    for (const track of this.mediaStream.getTracks()) track.stop();
    audioContext.suspend();
  }

  encodeWav(fileName) {
    const byteCount = 2 * this.sampleCount;
    const formatChunk = [
      Uint32Array.of(16), // Chunk size.
      Uint16Array.of(1, 1), // PCM, mono.
      Uint32Array.of(this.sampleRate, 2 * this.sampleRate), // Sample rate, byte rate.
      Uint16Array.of(2, 16), // Block alignment, bits per sample.
    ];
    const header = ["RIFF", Uint32Array.of(36 + byteCount), "WAVEfmt ", ...formatChunk];
    return new File([...header, "data", Uint32Array.of(byteCount), ...this.blocks], fileName);
  }
}
