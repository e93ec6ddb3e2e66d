"""Stream a 16-bit WAV file to `tonewise serve`, and print each span as it is finalized.

python websocket_client.py call.wav ws://127.0.0.1:8000
"""

import asyncio
import json
import sys
import wave

from websockets.asyncio.client import connect


async def stream_wav(wav_file, server_url):
    query = f"sample_rate={wav_file.getframerate()}&channels={wav_file.getnchannels()}"
    async with connect(f"{server_url}/v1/stream?{query}") as socket:

        async def send_audio():
            while chunk := wav_file.readframes(1600):
                await socket.send(chunk)
            await socket.send("finish")  # The server sends the remaining spans and closes the connection.

        send_task = asyncio.create_task(send_audio())
        async for message in socket:
            span = json.loads(message)
            print(span["start"], span["end"], span["emotion"])
        await send_task


if __name__ == "__main__":
    with wave.open(sys.argv[1]) as wav_file:
        asyncio.run(stream_wav(wav_file, sys.argv[2]))
