"""Relay calls from Twilio Media Streams to `tonewise serve`, and print each caller's spans.

python telephone.py 8001 ws://127.0.0.1:8000
"""

import asyncio
import base64
import json
import sys

from websockets.asyncio.client import connect
from websockets.asyncio.server import serve


async def relay_call(twilio_socket, server_url):
    async with connect(f"{server_url}/v1/stream?encoding=mulaw&sample_rate=8000") as tonewise_socket:

        async def forward_audio():
            try:
                async for message in twilio_socket:
                    event = json.loads(message)
                    if event["event"] == "media" and event["media"]["track"] == "inbound":
                        await tonewise_socket.send(base64.b64decode(event["media"]["payload"]))
                    elif event["event"] == "stop":
                        break
            finally:
                await tonewise_socket.send("finish")

        forward_task = asyncio.create_task(forward_audio())
        async for message in tonewise_socket:
            span = json.loads(message)
            print(span["start"], span["end"], span["emotion"], flush=True)
        await forward_task


async def main(port, server_url):
    async with serve(lambda socket: relay_call(socket, server_url), "127.0.0.1", port) as relay_server:
        print("Waiting for calls on port", relay_server.sockets[0].getsockname()[1], flush=True)
        await relay_server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), sys.argv[2]))
