"""An asyncio voice agent that does its own endpointing and classifies each turn with Tonewise.

python voice_agent.py call.wav    (a 16-bit mono file that simulates the caller)
"""

import asyncio
import sys
import wave

import numpy as np

import tonewise

FRAME_S = 0.02
MIN_SILENCE_S = 0.6
SILENCE_THRESHOLD = 100  # Standard deviation of a frame's 16-bit samples.
INSTRUCTIONS = {"angry": "Apologize, and offer a human agent.", "sad": "Be gentle."}


async def respond_to_turns(turns, sample_rate):
    recognizer = await asyncio.to_thread(tonewise.Recognizer, threads=1)  # One instance can serve all calls.
    async for samples in turns:
        # Inference runs in a thread, so that the event loop keeps receiving audio.
        span = await asyncio.to_thread(recognizer.classify, samples, sample_rate=sample_rate)
        if span.emotion is None:  # The VAD detected no speech.
            continue
        instruction = None if span.uncertain else INSTRUCTIONS.get(span.emotion)
        print(f"The caller sounds {span.emotion}. {instruction or 'Answer as usual.'}")


async def detect_turns(wav_file):
    """Energy-based endpointing. Replace it with your agent's turn detection."""
    turn_frames, silence_s = [], 0
    while data := wav_file.readframes(round(FRAME_S * wav_file.getframerate())):
        frame = np.frombuffer(data, "<i2")
        silence_s = silence_s + FRAME_S if frame.std() < SILENCE_THRESHOLD else 0
        if turn_frames or not silence_s:
            turn_frames.append(frame)
        if turn_frames and silence_s > MIN_SILENCE_S:
            yield np.concatenate(turn_frames)
            turn_frames = []
    if turn_frames:
        yield np.concatenate(turn_frames)


if __name__ == "__main__":
    with wave.open(sys.argv[1]) as wav_file:
        asyncio.run(respond_to_turns(detect_turns(wav_file), wav_file.getframerate()))
