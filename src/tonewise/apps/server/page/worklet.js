// Runs on the audio thread and posts 16-bit PCM to the page in 50 ms blocks.

registerProcessor(
  "capture",
  class extends AudioWorkletProcessor {
    block = new Int16Array(5 * Math.round(sampleRate / 100));
    writeIndex = 0;

    process([[samples]]) {
      for (const sample of samples ?? []) {
        this.block[this.writeIndex++] = Math.max(-1, Math.min(1, sample)) * 32767;
        if (this.writeIndex === this.block.length) {
          this.port.postMessage(this.block);
          this.writeIndex = 0;
        }
      }
      return true;
    }
  },
);
